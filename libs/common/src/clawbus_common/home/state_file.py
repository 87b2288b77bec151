"""A short list under the home's `state/`, which services and commands change in turn.

It holds what must stay bounded however much strangers write, and so cannot go into the permanent log.
"""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from clawbus_common.home import durable

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
TEMPORARY_NAME = ".draft"


class StateFile(Generic[Item]):
    """A JSON file that holds a list of pydantic models."""

    def __init__(self, path: Path, items: TypeAdapter[list[Item]]) -> None:
        self.path = path
        self._items = items

    def read(self) -> list[Item]:
        """Returns the list, which is empty if the file is missing or damaged."""
        try:
            return self._items.validate_json(self.path.read_bytes())
        except FileNotFoundError:
            return []
        except ValidationError:
            logger.warning("%s is damaged, and counts as empty.", self.path)
            return []

    @contextmanager
    def changing(self) -> Iterator[list[Item]]:
        """Locks the list for changing in place. Nothing is written if it stays the same, or if the block raises."""
        durable.make_folder(self.path.parent, 0o700)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            before = self.read()
            items = list(before)
            yield items
            if not items or items != before:
                # A kill may have left one, with text that is now to go.
                self.path.with_name(TEMPORARY_NAME).unlink(missing_ok=True)
            if not items:
                durable.remove(self.path)
            elif items != before:
                durable.write_in(folder, self.path.name, self._items.dump_json(items), None, TEMPORARY_NAME)
        finally:
            os.close(folder)
