"""Keeps the database level with the log, and makes it anew when it cannot be trusted."""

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
from clawbus_memory.projection.database import Database, Unusable
from clawbus_memory.projection.rows import Batch, Position

logger = logging.getLogger(__name__)

T = TypeVar("T")

FOLLOW_SECONDS = 5.0
RETRY_SECONDS = 30.0
# Events are decoded on the loop that turns run on, so it is handed back after this many.
EVENTS_AT_A_STRETCH = 32


class Projection:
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

    async def ask(self, query: Callable[[duckdb.DuckDBPyConnection], T], *, rebuild: bool = False) -> T:
        """Runs a query on rows that reflect every event stored before the call."""

        async def attempt(*, anew: bool) -> T:
            if anew:
                await self._off_loop(self._database.discard)
            await self._catch_up()
            return await self._off_loop(lambda: query(self._database.connection))

        async with self._busy:
            try:
                try:
                    return await attempt(anew=rebuild)
                except (Unusable, duckdb.Error) as error:
                    logger.warning("Rebuilding %s from the log: %s", self._database.file, _gist(error))
                    return await attempt(anew=True)
            except BUS_ERRORS as error:
                raise ClawbusError(f"Cannot read the log: {_gist(error)}. Try again.") from None
            except (Unusable, duckdb.Error, OSError) as error:
                raise ClawbusError(
                    f"Cannot build {self._database.file}: {_gist(error)}. "
                    "Check that the disk has room and that the folder is writable."
                ) from None

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Path]:
        """A copy for another process to read, since DuckDB lets none open a file that is being written."""
        file = self._snapshots / f"{uuid.uuid4().hex}.duckdb"
        try:
            await self.ask(lambda _: self._database.copy_to(file))
            yield file
        finally:
            with suppress(OSError):
                file.unlink()

    async def follow(self) -> None:
        """Works ahead of questions, so that they find little left to read. No failure here stops a turn."""
        level_with = None
        while True:
            pause = FOLLOW_SECONDS
            try:
                if (head := await self._log.head()) != level_with:
                    await self.ask(lambda _: None)
                    level_with = head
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
                    raise Unusable("it was made from another log")
            batch = Batch()
            async for record in records:
                batch.add(record)
                self._on_new(record)
                if batch.is_full:
                    await self._off_loop(self._database.append, batch)
                    batch = Batch()
                elif batch.events % EVENTS_AT_A_STRETCH == 0:
                    await asyncio.sleep(0)
        await self._off_loop(self._database.append, batch)

    async def _off_loop(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)


def _gist(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
