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
    if len(rest.parts) < 2 or not _depth(TMP, rest.parent) or _is_own(rest, own, TMP):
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
    own_depth, other_depth = _depth(own, rest), _depth(other, rest)
    if own_depth != other_depth or not own_depth:
        return own_depth > other_depth
    # Folders with no file in them may be left from when the owner's folder was mounted there.
    nearest = own.joinpath(*rest.parts[:own_depth])
    _, _, names = next(os.walk(nearest), (None, None, ()))
    return _is_plain_file(nearest) or any(_is_plain_file(nearest / name) for name in names)


def _is_plain_file(path: Path) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)  # noqa: PTH113, PTH114 - these never raise


def _depth(root: Path, rest: Path) -> int:
    """Returns how many of a relative path's first parts exist under a folder."""
    steps = (root.joinpath(*rest.parts[: count + 1]) for count in range(len(rest.parts)))
    return len(list(takewhile(os.path.lexists, steps)))
