"""Asks a Hugging Face hub which files make up a model."""

import re
from dataclasses import dataclass

from huggingface_hub import HfApi, constants, get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError

from clawbus_common.errors import cause_of
from clawbus_runner.local.errors import LocalModelError

# Given to every call: the library's own limit is absent from some, and the environment can raise the rest.
TIMEOUT_SECONDS = 10

_REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json")
_OPTIONAL = ("generation_config.json", "chat_template.jinja", "model.safetensors.index.json")
_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
# Commits and etags become file names in the cache.
_PLAIN_NAME = re.compile(r"\w[\w-]*")


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    etag: str
    size: int | None

    @property
    def sha256(self) -> str | None:
        """The hub tags a large file with its SHA-256, and a small one with a Git id."""
        return self.etag if re.fullmatch(r"[0-9a-f]{64}", self.etag) else None


@dataclass(frozen=True)
class Revision:
    commit: str
    files: list[RemoteFile]


def latest_revision(model_id: str) -> Revision:
    """Only the files that the engine reads: repositories often hold the same weights in other formats."""
    try:
        info = HfApi().model_info(model_id, timeout=TIMEOUT_SECONDS)
        commit = _plain_name(info.sha)
        names = _needed(model_id, [sibling.rfilename for sibling in info.siblings or []])
        return Revision(commit, [_describe(model_id, commit, name) for name in names])
    except LocalModelError:
        raise
    except GatedRepoError as error:
        raise LocalModelError(
            f"{model_id} is gated. Accept its licence at {constants.ENDPOINT}/{model_id} and set HF_TOKEN."
        ) from error
    except HfHubHTTPError as error:
        raise refused(model_id, error.response.status_code) from error
    except Exception as error:  # The library's HTTP client, and so its exceptions, differ by release.
        raise unreachable(model_id, error) from error


def refused(model_id: str, status: int) -> LocalModelError:
    fix = (
        "Check the id, set HF_TOKEN if the model is private, or choose another in agents.defaults.model."
        if status in (401, 403, 404)
        else "Try again later, or set HF_ENDPOINT to a mirror."
    )
    return LocalModelError(f"{model_id} is not available from {constants.ENDPOINT} (HTTP {status}). {fix}")


def unreachable(model_id: str, error: Exception) -> LocalModelError:
    return LocalModelError(
        f"Cannot download {model_id} from {constants.ENDPOINT} ({cause_of(error)}). "
        "Check the network, or set HF_ENDPOINT to a mirror or HTTPS_PROXY to a proxy."
    )


def _needed(model_id: str, names: list[str]) -> list[str]:
    weights = sorted(filter(_WEIGHTS.fullmatch, names))
    missing = [name for name in _REQUIRED if name not in names] + ([] if weights else ["model.safetensors"])
    if missing:
        raise LocalModelError(
            f"{model_id} cannot run here: it has no {', '.join(missing)}. "
            "Choose a chat model's original repository, not a GGUF or ONNX copy."
        )
    return [*_REQUIRED, *(name for name in _OPTIONAL if name in names), *weights]


def _describe(model_id: str, commit: str, name: str) -> RemoteFile:
    url = hf_hub_url(model_id, name, revision=commit)
    metadata = get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
    return RemoteFile(name, url, _plain_name(metadata.etag), metadata.size)


def _plain_name(value: str | None) -> str:
    if value is None or not _PLAIN_NAME.fullmatch(value):
        raise ValueError(f"it does not answer like a Hugging Face hub: {value!r} is not a content id")
    return value
