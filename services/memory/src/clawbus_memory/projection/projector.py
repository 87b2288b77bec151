"""Keeps the database up to date with the log, and rebuilds it when it cannot be trusted."""

import asyncio
import logging
import shutil
import uuid
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import duckdb

from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.codec import Record
from clawbus_common.text.i18n import tr
from clawbus_memory.projection.database import Database, UnusableDatabase
from clawbus_memory.projection.rows import Batch, Position

logger = logging.getLogger(__name__)

T = TypeVar("T")
DatabaseConnection = duckdb.DuckDBPyConnection

FOLLOW_SECONDS = 5.0
RETRY_SECONDS = 30.0
# Events are decoded on the loop that turns run on, so it is handed back after this many.
EVENTS_BETWEEN_YIELDS = 32


class Projection:
    """The log as DuckDB tables. All access goes through `ask`, which catches up first."""

    def __init__(self, log: Log, folder: Path, on_new: Callable[[Record], None] = lambda _: None) -> None:
        self._on_new = on_new
        self._log = log
        self._database = Database(folder)
        # With one thread, closing waits for a write that a cancelled task left running.
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="duckdb")
        self._busy = asyncio.Lock()
        # Beside the folder, so that a rebuild takes no copy away from its query.
        self._snapshots = folder.with_name(f"{folder.name}-snapshots")
        shutil.rmtree(self._snapshots, ignore_errors=True)

    async def ask(self, query: Callable[[DatabaseConnection], T], *, rebuild: bool = False) -> T:
        """Runs a query on rows that reflect every event stored before the call."""

        async def attempt(*, from_scratch: bool) -> T:
            if from_scratch:
                await self._off_loop(self._database.discard)
            await self._catch_up()
            return await self._off_loop(lambda: query(self._database.connection))

        async with self._busy:
            try:
                try:
                    return await attempt(from_scratch=rebuild)
                except (UnusableDatabase, duckdb.Error) as error:
                    logger.warning("Rebuilding %s from the log: %s", self._database.file, _summary_of(error))
                    return await attempt(from_scratch=True)
            except BUS_ERRORS as error:
                raise ClawbusError(
                    tr("Cannot read the log: {cause}. Try again.", cause=_summary_of(error))
                ) from None
            except (UnusableDatabase, duckdb.Error, OSError) as error:
                raise ClawbusError(
                    tr(
                        "Cannot build {file}: {cause}. Check that the disk has room and that the folder is writable.",
                        file=self._database.file,
                        cause=_summary_of(error),
                    )
                ) from None

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Path]:
        """Gives a copy for another process to read, since DuckDB lets none open a file that is being written."""
        file = self._snapshots / f"{uuid.uuid4().hex}.duckdb"
        try:
            await self.ask(lambda _: self._database.copy_to(file))
            yield file
        finally:
            with suppress(OSError):
                file.unlink()

    async def follow(self) -> None:
        """Catches up every few seconds, so that queries find little left to read. No failure here stops a turn."""
        projected_head = None
        while True:
            pause = FOLLOW_SECONDS
            try:
                if (head := await self._log.head()) != projected_head:
                    await self.ask(lambda _: None)
                    projected_head = head
            except BUS_ERRORS:
                pass
            except Exception as error:
                expected = isinstance(error, ClawbusError)
                logger.error("The session tables are behind the log. %s", error, exc_info=not expected)
                pause = RETRY_SECONDS
            await asyncio.sleep(pause)

    async def aclose(self) -> None:
        await self._off_loop(self._database.close)
        self._thread.shutdown(wait=False)

    async def _catch_up(self) -> None:
        position = await self._off_loop(self._database.position)
        async with aclosing(self._log.read(subjects.EVERYTHING, after=max(position.seq - 1, 0))) as records:
            # Reading the last projected event again shows whether this is still the same log.
            if position.seq:
                again = await anext(records, None)
                if again is None or Position.at(again) != position:
                    raise UnusableDatabase("it was made from another log")
            batch = Batch()
            async for record in records:
                batch.add(record)
                self._on_new(record)
                if batch.is_full:
                    await self._off_loop(self._database.append, batch)
                    batch = Batch()
                elif batch.events % EVENTS_BETWEEN_YIELDS == 0:
                    await asyncio.sleep(0)
        await self._off_loop(self._database.append, batch)

    async def _off_loop(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)


def _summary_of(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
