"""Copies one large file over HTTP, going on from whatever an earlier attempt left.

huggingface_hub throws a partial file away when its process ends, which on a home line can cost an hour.
"""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

import httpx

from clawbus_common.home import durable

_TIMEOUT = httpx.Timeout(60, connect=10)


class DamagedFileError(OSError):
    """What arrived is not what the hub described."""


def transfer(
    url: str,
    target: Path,
    *,
    headers: Mapping[str, str],
    size: int | None,
    sha256: str | None,
    on_progress: Callable[[int], None],
) -> None:
    """Creates `target` only once it is whole. `on_progress` gets the bytes on disk so far."""
    partial = target.with_name(target.name + ".partial")
    partial.touch()
    while size is None or (before := partial.stat().st_size) < size:
        try:
            _append_rest(url, partial, headers, on_progress, resume=size is not None)
            break
        except httpx.TransportError:
            # A line that keeps dropping still gets there, as long as each try gains something.
            if size is None or partial.stat().st_size <= before:
                raise
    if size not in (None, partial.stat().st_size) or (sha256 and _digest(partial) != sha256):
        partial.unlink()
        raise DamagedFileError
    durable.replace(partial, target)


def _append_rest(
    url: str, partial: Path, headers: Mapping[str, str], on_progress: Callable[[int], None], *, resume: bool
) -> None:
    headers = {**headers, "Accept-Encoding": "identity"}
    if resume and (offset := partial.stat().st_size):
        headers["Range"] = f"bytes={offset}-"
    # httpx drops the token when a redirect leaves the hub for its storage.
    with httpx.stream("GET", url, headers=headers, timeout=_TIMEOUT, follow_redirects=True) as response:
        response.raise_for_status()
        # Some mirrors ignore the range and send the whole file.
        with partial.open("ab" if response.status_code == httpx.codes.PARTIAL_CONTENT else "wb") as file:
            for chunk in response.iter_bytes():
                file.write(chunk)
                on_progress(file.tell())


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
