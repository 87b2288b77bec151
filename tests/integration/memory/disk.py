"""Looks for text in every byte that a home holds."""

import secrets
from contextlib import suppress


def new_marker():
    return f"mark{secrets.token_hex(8)}"


def holding(folder, marker):
    """The files that hold the marker, in their name or their bytes."""
    needle = marker if isinstance(marker, bytes) else marker.encode()
    found = set()
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file() and needle in bytes(path) + path.read_bytes():
                found.add(path.relative_to(folder).as_posix())
    return found
