"""Which files a recorded tool call names. Ordering calls, `forget` and a task's products all ask this."""

import json
import re
from collections.abc import Iterator

from clawbus_common.events.session import ToolCall

WRITERS = ("write", "edit", "apply_patch")
PATH_ARGUMENTS = ("path", "file_path", "filePath", "file", "filename")
PATCH_HEADER = re.compile(r"^\*\*\* (Add File|Update File|Delete File|Move to): *(\S.*)$", re.MULTILINE)


def named_paths(call: ToolCall) -> list[str]:
    """Returns the paths in a file tool's call, as the model wrote them. None are found under an odd name."""
    arguments = json.loads(call.arguments)
    if call.name == "apply_patch":
        headers = (header for text in _texts(arguments) for header in PATCH_HEADER.finditer(text))
        return list(dict.fromkeys(header[2].strip() for header in headers))
    return [path for path in map(arguments.get, PATH_ARGUMENTS) if path and isinstance(path, str)][:1]


def written_paths(call: ToolCall) -> list[str]:
    """Returns the paths of the files that a call of a file tool would change, make or delete."""
    return named_paths(call) if call.name in WRITERS else []


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
