"""What `~/…` and `/tmp/…` mean, now that an agent's commands have a HOME and a /tmp of their own.

Such a path may name the agent's own file, or one in a folder of the owner's that could be granted. The side that
has more of the path is taken to be meant. This only chooses a path, and opens up nothing.
"""

import os
from itertools import takewhile
from pathlib import Path

TMP = Path("/tmp")


def in_tmp(path: Path, own: Path) -> Path:
    """Returns the file that an absolute path means, where `own` is the agent's /tmp."""
    if not path.is_relative_to(TMP):
        return path
    rest = path.relative_to(TMP)
    # A file right in the host's /tmp is never meant.
    if not _depth(TMP, rest.parent) or _is_own(rest, own, TMP) or _is_in_use(rest, own):
        return own / rest
    return path


def in_home(path: Path, own: Path) -> Path:
    """Returns the file that a path means which began with `~`, where `own` is the agent's HOME."""
    owners = Path.home()
    if not path.is_relative_to(owners):
        return path
    rest = path.relative_to(owners)
    if not rest.parts or _is_own(rest, own, owners):
        return own / rest
    # A new file right in `~`, or among programs' settings, is for the agent's commands.
    is_for_commands = len(rest.parts) == 1 or rest.parts[0].startswith(".")
    return own / rest if is_for_commands and not os.path.lexists(path) else path


def _is_own(rest: Path, own: Path, other: Path) -> bool:
    return _is_plain_file(own / rest) or _depth(own, rest) > _depth(other, rest)


def _is_in_use(rest: Path, own: Path) -> bool:
    """Whether the agent has files in such a folder. Without any, it may be left from mounting the owner's."""
    folders = (own / rest, own / rest.parent)
    return any(_is_plain_file(each / name) for each in folders for name in _files_in(each))


def _files_in(folder: Path) -> list[str]:
    return next((names for _, _, names in os.walk(folder)), [])


def _is_plain_file(path: Path) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)  # noqa: PTH113, PTH114 - these never raise


def _depth(root: Path, rest: Path) -> int:
    """Returns how many of a relative path's first parts exist under a folder."""
    steps = (root.joinpath(*rest.parts[: count + 1]) for count in range(len(rest.parts)))
    return len(list(takewhile(os.path.lexists, steps)))
