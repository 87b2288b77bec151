"""Keeps on the disk the updates that wait for a slow download, so that Telegram can be told to go on.

A poll shows only the first 100 unconfirmed updates. These calls block, for a lock and the disk.
"""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import TypeAdapter

from clawbus_common.home.paths import Home
from clawbus_common.home.state_file import StateFile

MOST_UPDATES = 1000

RawUpdate = dict[str, Any]
UPDATES = TypeAdapter(list[RawUpdate])


class Spool:
    """One bot's file of updates that are confirmed to Telegram and not yet in the log."""

    def __init__(self, home: Home, bot_id: int) -> None:
        self._file = StateFile(home.root / "state" / "telegram" / f"{bot_id}.json", UPDATES)

    def read(self) -> list[RawUpdate]:
        return self._file.read()

    def add(self, updates: Mapping[int, RawUpdate]) -> bool:
        """Saves updates by their ids. Returns False if they do not fit, and must stay with Telegram."""
        with self._file.changing() as kept:
            together = {update["update_id"]: update for update in kept} | dict(updates)
            if fits := len(together) <= MOST_UPDATES:
                kept[:] = together.values()
        return fits

    def remove(self, update_ids: Collection[int]) -> None:
        with self._file.changing() as kept:
            kept[:] = [update for update in kept if update["update_id"] not in update_ids]
