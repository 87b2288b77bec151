"""Finds a model's files in the Hugging Face cache, or else downloads them into it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clawbus_common.errors import ClawbusError

PATIENCE_SECONDS = 4


def hub_folder(model_id: str, needed: Sequence[str], fix: str, optional: Sequence[str] = ()) -> Path:
    """The folder of the first needed file. `fix` is what the user can do besides naming a mirror."""
    import httpx
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    cached = [try_to_load_from_cache(model_id, name) for name in needed]
    if all(isinstance(file, str) for file in cached):
        return Path(str(cached[0])).parent
    try:
        # The library retries for minutes before it says that nobody is there.
        if not constants.HF_HUB_OFFLINE:
            httpx.head(constants.ENDPOINT, timeout=PATIENCE_SECONDS)
        for name in optional:
            with suppress(EntryNotFoundError):
                hf_hub_download(model_id, name)
        files = [hf_hub_download(model_id, name) for name in needed]
        return Path(files[0]).parent
    except Exception as error:  # The library's HTTP client, and so its exceptions, differ by release.
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise ClawbusError(
            f"Cannot download it from {constants.ENDPOINT} ({cause}). Set HF_ENDPOINT to a mirror, or {fix}."
        ) from None
