"""Finds the owner's folders that a command names with `~`, which for the command is the agent's own HOME.

Most such commands fail, and are told why. These would succeed in the wrong place.
"""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from clawbus_common.home.files import FileOutside, FileRefused, Folders

IN_HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\})/(?P<rest>(?P<top>[^./*?$][^/*?$]*)(?:/[^/*?$]+(?=/|$))*)")
MAKERS = {"mkdir", "clone", "init"}


def owners_paths(command: str, folders: Folders) -> Iterator[tuple[Path, bool]]:
    """Yields each such path that is not granted, and whether the command makes it as a folder."""
    is_made = False
    for word in _words(command) if folders.home else ():
        is_made = word in MAKERS or (is_made and word.strip(";&|()\n") != "")
        if not (folders.home and (found := IN_HOME.match(word))):
            continue
        # HOME has a folder of that name too, once something in the owner's has been granted.
        is_mistaken = is_made or os.path.isdir(folders.home / found["top"])  # noqa: PTH112 - never raises
        if is_mistaken and os.path.isdir(Path.home() / found["top"]):  # noqa: PTH112
            try:
                folders.locate(f"~/{found['rest']}", writing=True)
            except FileOutside as refusal:
                yield refusal.real, is_made
            except FileRefused:
                continue


def _words(command: str) -> list[str]:
    """Returns the words and operators before any here-document, whose text is not the shell's."""
    lexer = shlex.shlex(command.partition("<<")[0], posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    try:
        return list(lexer) if "~/" in command or "HOME" in command else []
    except ValueError:
        return []
