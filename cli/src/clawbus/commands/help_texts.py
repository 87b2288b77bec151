"""Translates `--help`. Its texts are the commands' docstrings and the `help=` of their options.

They are written once, in English, and looked up a paragraph at a time just before help is shown.
`Any` stands for a command, since Typer keeps its base class private.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from clawbus_common.text.i18n import tr


def may_show_help(root: Any, arguments: Sequence[str]) -> bool:
    """Whether these arguments ask for help, or stop at a group. Other commands are spared the look-up."""
    command = root
    for word in arguments:
        if word in ("-h", "--help"):
            return True
        command = getattr(command, "commands", {}).get(word)
    return hasattr(command, "commands")


def translate_help(root: Any) -> None:
    """Replaces every help text of a command tree with its translation."""
    for each in _with_help(root):
        each.help = "\n\n".join(map(tr, _paragraphs(each.help)))


def help_messages(root: Any) -> list[str]:
    """Lists the paragraphs for the catalogue, since no extractor finds them in the source."""
    return list(dict.fromkeys(text for each in _with_help(root) for text in _paragraphs(each.help)))


def _with_help(command: Any) -> Iterator[Any]:
    yield from (each for each in (command, *command.params) if each.help)
    for child in getattr(command, "commands", {}).values():
        yield from _with_help(child)


def _paragraphs(text: str) -> list[str]:
    return text.strip().split("\n\n")
