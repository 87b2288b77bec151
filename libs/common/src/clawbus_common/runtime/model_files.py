"""Finds a model's files in the Hugging Face cache, or has `huggingface_hub` download them into it.

The library is imported only when it is needed, since that is slow.
"""

import fcntl
import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clawbus_common.errors import ClawbusError
from clawbus_common.home import durable
from clawbus_common.text.i18n import tr

# Given to every look-up: the library has no limit on some, and retries others for minutes.
TIMEOUT_SECONDS = 10
# An etag becomes a file's name in the cache. A large file's is its SHA-256, and a small one's a Git id.
ETAG = re.compile(r"\w[\w-]*")
SHA256 = re.compile(r"[0-9a-f]{64}")


class DamagedFileError(Exception):
    """A file does not match the hub's checksum, and was discarded. The message is its name."""


@dataclass(frozen=True)
class HubFile:
    """One file of a model, as the hub describes it."""

    model_id: str
    name: str
    etag: str
    size: int

    @property
    def blob(self) -> Path:
        return cache_folder(self.model_id) / "blobs" / self.etag

    @property
    def partial(self) -> Path:
        return self.blob.with_name(f"{self.etag}.partial")

    @property
    def missing_bytes(self) -> int:
        if self.blob.exists():
            return 0
        return self.size - (self.partial.stat().st_size if self.partial.exists() else 0)


def hub_folder(model_id: str, needed: Sequence[str], remedy: str, optional: Sequence[str] = ()) -> Path:
    """Returns the folder of the first needed file, downloading what the cache lacks.

    Raises `ClawbusError`, whose message ends with the sentence `remedy`.
    """
    from huggingface_hub import constants, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    cached = [try_to_load_from_cache(model_id, name) for name in needed]
    if all(isinstance(file, str) for file in cached):
        return Path(str(cached[0])).parent
    try:
        files = [look_up(model_id, name) for name in needed]
        for name in optional:
            with suppress(EntryNotFoundError):
                # First, so that a cache with every needed file has these too.
                files.insert(0, look_up(model_id, name))
        return download_files(files)[-len(needed)].parent
    except DamagedFileError as error:
        cause = tr("{file} arrived damaged", file=error)
    except Exception as error:  # The library's HTTP client, and so its exceptions, differ by release.
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
    raise ClawbusError(
        tr(
            "Cannot download it from {hub} ({cause}). {remedy}",
            hub=constants.ENDPOINT,
            cause=cause,
            remedy=remedy,
        )
    )


def require_files(folder: Path, needed: Sequence[str], key: str) -> None:
    """Raises `ClawbusError` if a model's folder, which the config names at `key`, lacks a needed file."""
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise ClawbusError(
            tr("{folder} has no {files}. Check {key}.", folder=folder, files=", ".join(missing), key=key)
        )


def cache_folder(model_id: str) -> Path:
    """Returns a model's folder in the cache, which need not exist."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE).absolute() / f"models--{model_id.replace('/', '--')}"


def look_up(model_id: str, name: str) -> HubFile:
    """Asks the hub about one file. Passes the library's errors on."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    metadata = get_hf_file_metadata(hf_hub_url(model_id, name), timeout=TIMEOUT_SECONDS)
    if metadata.etag is None or not ETAG.fullmatch(metadata.etag):
        raise ValueError(
            tr(
                "it does not answer like a Hugging Face hub: {etag} is not a content id",
                etag=repr(metadata.etag),
            )
        )
    return HubFile(model_id, name, metadata.etag, metadata.size or 0)


def download_files(files: Sequence[HubFile], *, progress: bool = False) -> list[Path]:
    """Downloads one model's files, and returns their paths. Raises `DamagedFileError` and the library's errors."""
    from huggingface_hub import hf_hub_download

    folder = cache_folder(files[0].model_id)
    (folder / "blobs").mkdir(parents=True, exist_ok=True)
    # Several runners may want the model at once. The later ones wait, then find the files there.
    with (folder / "download.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for file in files:
            if SHA256.fullmatch(file.etag) and file.size and not file.blob.exists():
                _resume_large_file(file, progress)
        hidden = _progress_bar(shown=False)
        return [Path(hf_hub_download(file.model_id, file.name, tqdm_class=hidden)) for file in files]


def _resume_large_file(file: HubFile, progress: bool) -> None:
    """Puts a large file's blob into the cache, going on from what an earlier process left, and checks it.

    `hf_hub_download` does neither: it starts again in each process, which on a home line can cost an hour. So
    this calls the function beneath it, which the library does not export. `pyproject.toml` bounds its version.
    """
    from huggingface_hub import hf_hub_url
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    with file.partial.open("ab") as partial:
        if partial.tell() < file.size:
            http_get(
                hf_hub_url(file.model_id, file.name),
                partial,
                resume_size=partial.tell(),
                # A range counts the bytes as they are sent.
                headers=build_hf_headers() | {"Accept-Encoding": "identity"},
                expected_size=file.size,
                displayed_filename=tr("Downloading {model}", model=file.model_id.rpartition("/")[2]),
                tqdm_class=_progress_bar(shown=progress),
            )
    with file.partial.open("rb") as whole:
        digest = hashlib.file_digest(whole, "sha256").hexdigest()
    if digest != file.etag:
        file.partial.unlink()
        raise DamagedFileError(file.name)
    durable.replace(file.partial, file.blob)


def _progress_bar(*, shown: bool) -> Any:
    """Returns the library's class of progress bars, always on or always off."""
    from huggingface_hub.utils import tqdm  # type: ignore[attr-defined]

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": not shown})  # type: ignore[no-untyped-call]

    return Bar
