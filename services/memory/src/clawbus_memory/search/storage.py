"""Writes collections to their tables, one write at a time, and rebuilds a table that cannot be trusted."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr
from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.tables import KeyedTable, VectorTable, remove_folder

if TYPE_CHECKING:
    from clawbus_memory.search.embedders import Vectors

logger = logging.getLogger(__name__)

# A line that comes back, as in a file saved in two steps, then still has its vector.
SPARE_VECTORS = 50


class IndexStorage:
    """The folder of all tables. Only the holder of `writing` may change one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.writing = asyncio.Lock()

    async def write(self, table: KeyedTable, change: Callable[[], None]) -> None:
        async with self.writing:
            await self._change(table, change)

    async def add_vectors(
        self, collection: DocumentCollection, table: VectorTable, made: Mapping[int, "Vectors"]
    ) -> None:
        def add() -> None:
            import numpy as np

            # A line may have been erased while it was being embedded.
            if keys := [key for key in made if key in collection.chunks_by_key and key not in table.keys]:
                table.add(keys, np.stack([made[key] for key in keys]))
                table.optimize(growing=len(table.keys) < len(collection.chunks_by_key))

        await self.write(table, add)

    async def sync(self, collection: DocumentCollection, *, scrub: bool = False) -> None:
        """Makes a collection's tables match it. The caller holds `writing`.

        With `scrub`, no file keeps anything of a line that has left the collection.
        """
        revision, live = collection.revision, dict(collection.chunks_by_key)

        def sync_terms() -> None:
            if not collection.terms.is_wanted(len(live)):
                return
            collection.terms.remove(collection.terms.keys - live.keys())
            if keys := list(live.keys() - collection.terms.keys):
                collection.terms.add(keys, [live[key][0].terms for key in keys])
            if scrub:
                collection.terms.scrub()
            collection.terms.optimize()

        def sync_vectors() -> None:
            if len(stale := table.keys - live.keys()) > (0 if scrub else SPARE_VECTORS):
                table.remove(stale)
            if scrub:
                table.scrub()
            table.optimize(growing=len(live) - len(table.keys) > SPARE_VECTORS)

        await self._change(collection.terms, sync_terms)
        collection.unstored = collection.chunks_by_key.keys() - collection.terms.keys
        for table in list(collection.vectors.values()):
            await self._change(table, sync_vectors)
        collection.stored_revision = revision

    async def keep_only(self, folder: Path, kept: Collection[Path]) -> None:
        """Deletes everything else in a folder."""

        def remove_others() -> None:
            for other in set(folder.iterdir()).difference(kept) if folder.exists() else ():
                remove_folder(other) if other.is_dir() else other.unlink()

        await asyncio.to_thread(remove_others)

    async def _change(self, table: KeyedTable, change: Callable[[], None]) -> None:
        def attempt() -> None:
            if table.was_deleted:
                table.discard()
            if table.failure:
                raise table.failure
            if not table.is_open:
                table.open()
            change()

        def attempt_twice() -> None:
            table.changes += 1
            try:
                attempt()
            except Exception as error:  # LanceDB has no exceptions of its own.
                logger.warning("Rebuilding %s: %.200s", table.folder, error)
                table.discard()
                attempt()
            finally:
                table.changes += 1

        writing = asyncio.ensure_future(asyncio.to_thread(attempt_twice))
        try:
            await asyncio.shield(writing)
        except asyncio.CancelledError:
            # The thread goes on, and the right to write must not pass to another before it ends.
            await asyncio.wait([writing])
            raise
        except Exception as error:
            raise ClawbusError(
                tr(
                    "Cannot write the search index in {folder}: {cause}. "
                    "Check that the disk has room and that the folder is writable.",
                    folder=self.folder,
                    cause=str(error)[:200],
                )
            ) from None
