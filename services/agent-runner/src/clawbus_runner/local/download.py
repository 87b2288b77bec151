"""Chooses the files of a chat model, has them downloaded, and explains a failure."""

import json
import re
import shutil
from pathlib import Path

from clawbus_common.errors import cause_of
from clawbus_common.runtime import model_files
from clawbus_common.runtime.model_files import DamagedFileError, HubFile, cache_folder
from clawbus_common.text.i18n import tr
from clawbus_runner.local.errors import LocalModelError

_MODEL_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json")
_OPTIONAL = ("generation_config.json", "chat_template.jinja", "model.safetensors.index.json")
_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")


def is_downloaded(model_id: str) -> bool:
    """Says whether the cache holds the whole model."""
    return bool(_MODEL_ID.fullmatch(model_id)) and _whole_snapshot(cache_folder(model_id)) is not None


def download(model_id: str, *, progress: bool) -> Path:
    """Returns the model's folder, with no network call if it is already whole. Raises `LocalModelError`."""
    if not _MODEL_ID.fullmatch(model_id):
        raise LocalModelError(
            tr("{model} is not a Hugging Face id. Write the model as local/OWNER/NAME.", model=repr(model_id))
        )
    if snapshot := _whole_snapshot(cache_folder(model_id)):
        return snapshot
    try:
        files = [model_files.look_up(model_id, name) for name in _needed_files(model_id)]
        _require_space(model_id, files)
        return model_files.download_files(files, progress=progress)[0].parent
    except LocalModelError:
        raise
    except Exception as error:  # The library's HTTP client, and so its exceptions, differ by release.
        raise LocalModelError(_explain(model_id, error)) from error


def _whole_snapshot(repository: Path) -> Path | None:
    """Returns the cached model's folder if it has every file. Another program may have fetched only some."""
    try:
        snapshot = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
        index = snapshot / "model.safetensors.index.json"
        weights = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else None
    except (OSError, ValueError, KeyError):
        return None
    names = {*_REQUIRED, *(weights or ["model.safetensors"])}
    return snapshot if all((snapshot / name).is_file() for name in names) else None


def _needed_files(model_id: str) -> list[str]:
    """Lists the files that the engine reads. Repositories often hold the same weights in other formats too."""
    from huggingface_hub import HfApi

    info = HfApi().model_info(model_id, timeout=model_files.TIMEOUT_SECONDS)
    names = [sibling.rfilename for sibling in info.siblings or []]
    weights = sorted(filter(_WEIGHTS.fullmatch, names))
    missing = [name for name in _REQUIRED if name not in names] + ([] if weights else ["model.safetensors"])
    if missing:
        raise LocalModelError(
            tr(
                "{model} cannot run here: it has no {files}. "
                "Choose a chat model's original repository, not a GGUF or ONNX copy.",
                model=model_id,
                files=", ".join(missing),
            )
        )
    return [*_REQUIRED, *(name for name in _OPTIONAL if name in names), *weights]


def _require_space(model_id: str, files: list[HubFile]) -> None:
    blobs = files[0].blob.parent
    blobs.mkdir(parents=True, exist_ok=True)
    needed, free = sum(file.missing_bytes for file in files), shutil.disk_usage(blobs).free
    if needed > free:
        raise LocalModelError(
            tr(
                "{model} needs {needed} GB, and the disk of {folder} has {free} GB free. "
                "Free some space, or set HF_HOME to a folder on another disk.",
                model=model_id,
                needed=round(needed / 1e9, 1),
                folder=blobs,
                free=round(free / 1e9, 1),
            )
        )


def _explain(model_id: str, error: Exception) -> str:
    """Words a failed download for the user, with what to do about it."""
    from huggingface_hub import constants
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError

    names = {"model": model_id, "hub": constants.ENDPOINT}
    match error:
        case GatedRepoError():
            return tr("{model} is gated. Accept its licence at {hub}/{model} and set HF_TOKEN.", **names)
        case HfHubHTTPError(response=response):
            if response.status_code in (401, 403, 404):
                remedy = tr(
                    "Check the id, set HF_TOKEN if the model is private, or choose another in agents.defaults.model."
                )
            else:
                remedy = tr("Try again later, or set HF_ENDPOINT to a mirror.")
            return tr(
                "{model} is not available from {hub} (HTTP {status}). {remedy}",
                status=response.status_code,
                remedy=remedy,
                **names,
            )
        case DamagedFileError():
            return tr(
                "{file} of {model} arrived damaged from {hub} and was discarded. "
                "Try again, or set HF_ENDPOINT to another mirror.",
                file=error,
                **names,
            )
        case OSError(strerror=str(cause)):
            return tr(
                "Cannot store {model} in {folder} ({cause}). Set HF_HOME to another folder.",
                model=model_id,
                folder=cache_folder(model_id).parent,
                cause=cause,
            )
    return tr(
        "Cannot download {model} from {hub} ({cause}). "
        "Check the network, or set HF_ENDPOINT to a mirror or HTTPS_PROXY to a proxy.",
        cause=cause_of(error),
        **names,
    )
