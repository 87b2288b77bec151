"""Gives every line of some collections a vector from one model, in the background."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from clawbus_common.bus.cancellation import stop
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Audience
from clawbus_common.text.i18n import tr
from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.embedders import Embedder
from clawbus_memory.search.storage import IndexStorage

if TYPE_CHECKING:
    from clawbus_memory.search.embedders import Vectors

logger = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 5.0
LAST_RETRY_SECONDS = 600.0
BATCH_SECONDS = 60.0
ROUND_SECONDS = 1.5
MOST_LINES_A_ROUND = 4096
QUERY_SECONDS = 3.0
RECALL_SECONDS = 0.02


class EmbeddingWorker:
    """Embeds the lines that lack a vector, retrying after failures, and embeds queries."""

    def __init__(
        self,
        name: str,
        identity: str,
        embedder: Embedder,
        storage: IndexStorage,
        collections: Callable[[], list[DocumentCollection]],
    ) -> None:
        self.name = name
        self.identity = identity
        """Vectors can be compared only where this is the same."""
        self.embedder = embedder
        self._failure: str | None = None
        self.wake = asyncio.Event()
        self._storage = storage
        self._collections = collections
        self._task = asyncio.create_task(self._work())

    @property
    def problem(self) -> str | None:
        """Why the model cannot be used, if its last call failed."""
        if self._failure is None:
            return None
        return tr(
            "The embedding model {model} is not available. {error}", model=self.name, error=self._failure
        )

    @property
    def is_usable(self) -> bool:
        return self.embedder.is_ready and self._failure is None

    def done(self, collection: DocumentCollection) -> int:
        """Counts the lines of a collection that need no more embedding."""
        return len(collection.chunks_by_key) - sum(1 for _ in self._keys_without_vector(collection))

    def _keys_without_vector(self, collection: DocumentCollection) -> Iterator[int]:
        """Yields the keys still to embed, the newest first, so that an edit waits for no backlog.

        Imported lines go only to a free model, since an import must cost nothing.
        """
        have, is_free = collection.vectors_of(self.identity).keys, self.embedder.is_free
        return (
            key
            for key, chunks in reversed(collection.chunks_by_key.items())
            if key not in have and (is_free or not (chunks[0].imported and chunks[-1].imported))
        )

    def retry(self) -> None:
        """Tries again at once after a failure."""
        if self._failure is not None:
            # It is pausing, or waiting for a call that may hang.
            self._task.cancel()
            self._task, self._failure = asyncio.create_task(self._work()), None
        self.wake.set()

    async def of_query(self, text: str, audience: Audience, *, unasked: bool) -> "Vectors | None":
        """Returns a query's vector, or None if the search must go by keyword. Recall never pays for one."""
        if not self.is_usable or (unasked and not self.embedder.is_free):
            self.wake.set()
            return None
        try:
            vectors = await self.embedder.embed(
                [text], audience, RECALL_SECONDS if unasked else QUERY_SECONDS
            )
        except ClawbusError as error:
            if not unasked:
                # The next searches go by keyword at once, until the model is seen to answer again.
                self._failed(error)
                self.wake.set()
            return None
        vector: Vectors = vectors[0]
        return vector

    async def aclose(self) -> None:
        await stop(self._task)
        await self.embedder.aclose()

    async def _work(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            self.wake.clear()
            try:
                busy = await self._round()
            except Exception as error:
                self._failed(error)
                await asyncio.sleep(pause)
                pause = min(2 * pause, LAST_RETRY_SECONDS)
                continue
            self._failure, pause = None, FIRST_RETRY_SECONDS
            if not busy:
                await self.wake.wait()

    async def _round(self) -> bool:
        collections = [collection for collection in self._collections() if collection.chunks_by_key]
        if collections and not self.embedder.is_ready:
            await self.embedder.start()
        busy = False
        for collection in collections:
            busy |= await self._embed_some(collection)
        if collections and self._failure is not None and not busy:
            await self.embedder.embed(["ping"], collections[0].audience, BATCH_SECONDS)
        return busy

    async def _embed_some(self, collection: DocumentCollection) -> bool:
        table = collection.vectors_of(self.identity)
        await self._storage.write(table, lambda: None)
        texts = {
            key: collection.chunks_by_key[key][0].text
            for key in islice(self._keys_without_vector(collection), MOST_LINES_A_ROUND)
        }
        waiting, made, began = iter(texts), dict[int, "Vectors"](), time.monotonic()
        try:
            while time.monotonic() - began < ROUND_SECONDS and (
                keys := [*islice(waiting, self.embedder.batch)]
            ):
                vectors = await self.embedder.embed(
                    [texts[key] for key in keys], collection.audience, BATCH_SECONDS
                )
                made.update(zip(keys, vectors, strict=True))
                self._failure = None
        finally:
            if made:
                await self._storage.add_vectors(collection, table, made)
        return bool(texts)

    def _failed(self, error: Exception) -> None:
        if str(error) != self._failure:
            unexpected = not isinstance(error, ClawbusError)
            logger.warning(
                "The embedding model %s is not available. %s", self.name, error, exc_info=unexpected
            )
        self._failure = str(error)
