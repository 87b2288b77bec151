"""Names that every provider accepts, for tools whose own names may be anything."""

import re
from collections.abc import Container
from hashlib import sha256

LONGEST_NAME = 64
LONGEST_SERVER_PART = 30


def tool_name(server: str, tool: str, taken: Container[str]) -> str:
    """Returns `server__tool` as a valid name that is not `taken`."""
    # Gemini wants a letter or an underscore first.
    prefix = re.sub(r"^(?=[0-9-])", "_", _fitted(server, LONGEST_SERVER_PART)) + "__"
    name = prefix + _fitted(tool, LONGEST_NAME - len(prefix))
    while name in taken:
        name = _tagged(name, f"{name} {server} {tool}", LONGEST_NAME)
    return name


def _fitted(name: str, longest: int) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    # A digest keeps apart the names that have lost what told them apart, such as Chinese ones.
    return plain if name.isascii() and len(plain) <= longest else _tagged(plain, name, longest)


def _tagged(stem: str, source: str, longest: int) -> str:
    return f"{stem[: longest - 7].rstrip('_')}_{sha256(source.encode(errors='replace')).hexdigest()[:6]}"
