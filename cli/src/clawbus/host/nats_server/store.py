"""Says which servers may open a log's folder."""

from contextlib import suppress
from pathlib import Path

from clawbus_common.bus.nats_versions import OLDEST, Version, version_in

OPENED_BY = "server-version"
"""A file that names the newest server which has opened the store."""


def oldest_for(store: Path) -> Version:
    """Returns the oldest server version that may open a store. Each minor release may write what an earlier one
    would misread or drop.
    """
    with suppress(FileNotFoundError):
        if opened_by := version_in((store / OPENED_BY).read_text(errors="replace")):
            return max(OLDEST, opened_by._replace(patch=0))
    return OLDEST
