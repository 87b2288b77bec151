"""Finds the model's files: in a folder, in the Hugging Face cache, or on the hub."""

from pathlib import Path

from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.model_files import hub_folder

POOLING = "1_Pooling/config.json"
NEEDED = ("config.json", "tokenizer.json", "model.safetensors")


def model_folder(source: str) -> Path:
    if Path(source).is_absolute():
        if missing := [name for name in NEEDED if not Path(source, name).is_file()]:
            raise ClawbusError(f"{source} has no {', '.join(missing)}. Check memorySearch.local.modelPath.")
        return Path(source)
    return hub_folder(source, NEEDED, "memorySearch.local.modelPath to a folder", [POOLING])
