"""Finds the model's files: in a folder, in the Hugging Face cache, or on the hub."""

from pathlib import Path

from clawbus_common.runtime.model_files import hub_folder, require_files
from clawbus_common.text.i18n import tr

POOLING = "1_Pooling/config.json"
NEEDED = ("config.json", "tokenizer.json", "model.safetensors")


def model_folder(source: str) -> Path:
    """Returns the folder for a path or a Hugging Face id. Raises `ClawbusError`."""
    if Path(source).is_absolute():
        require_files(Path(source), NEEDED, "memorySearch.local.modelPath")
        return Path(source)
    remedy = tr("Set HF_ENDPOINT to a mirror, or memorySearch.local.modelPath to a folder.")
    return hub_folder(source, NEEDED, remedy, [POOLING])
