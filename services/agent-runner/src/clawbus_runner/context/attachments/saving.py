"""Saves a received file. Its sender chooses neither the folder nor what is replaced."""

import re
import unicodedata
from contextlib import suppress
from itertools import count
from pathlib import PurePosixPath
from typing import BinaryIO

from clawbus_common.home.files import Folders

# In bytes, well within the 255 that file systems allow.
LONGEST_STEM = 150
LONGEST_SUFFIX = 16


class _Taken(Exception):
    pass


def safe_name(name: str) -> str:
    """Turns a sender's name for a file into one visible file name, which needs no quoting in a command."""
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", name))[-1]
    plain = "".join(c if c in ".-" or unicodedata.category(c)[0] in "LMN" else "_" for c in last)
    path = PurePosixPath(plain.strip(".-") or "file")
    return _cut(path.stem, LONGEST_STEM) + _cut(path.suffix, LONGEST_SUFFIX)


def save(folders: Folders, folder: str, name: str, data: bytes) -> str:
    """Saves a file under a free name, and returns its path. Saving the same file again gives the same path."""

    def unless_taken(old: BinaryIO | None) -> bytes:
        if old and old.read(len(data) + 1) != data:
            raise _Taken
        return data

    wanted = PurePosixPath(folder, safe_name(name))
    paths = (str(wanted.with_stem(f"{wanted.stem}-{n}") if n > 1 else wanted) for n in count(1))
    while True:
        path = next(paths)
        with suppress(_Taken):
            folders.update(path, unless_taken)
            return path


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
