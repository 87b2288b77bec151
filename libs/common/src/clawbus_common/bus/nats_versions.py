"""The releases of the NATS server that Clawbus runs on."""

import re
from typing import NamedTuple


class Version(NamedTuple):
    major: int
    minor: int
    patch: int

    def __str__(self) -> str:
        return ".".join(map(str, self))


OLDEST = Version(2, 10, 27)
"""2.9 cannot sync each write, and in a cluster of an early 2.10 racing writers split the copies."""
RELEASE = Version(2, 15, 1)
"""What Clawbus downloads, what compose.yaml names, and what the tests run on."""


def version_in(text: str) -> Version | None:
    """Returns the first version number in a text, such as the output of `nats-server --version`."""
    found = re.search(r"(\d+)\.(\d+)\.(\d+)", text)
    return Version(*map(int, found.groups())) if found else None
