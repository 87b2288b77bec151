"""Memory search as the service sees it: it answers questions, and keeps itself current.

`service.serve` makes the one `SearchIndex`, and hands `index.forget` to whatever erases a session.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from clawbus_common.config.agents import Agent
from clawbus_common.config.memory_search import MOST_RESULTS
from clawbus_common.contracts.search import (
    CONVERSATIONS,
    LONGEST_QUERY,
    IndexStatus,
    Lines,
    LinesWanted,
    SearchResults,
    SearchWanted,
    Skipped,
    StatusWanted,
)
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import OWNER
from clawbus_common.runtime.service import Service, is_ready
from clawbus_memory.search import candidates, ranking
from clawbus_memory.search.catalog import Catalog
from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.documents import Piece
from clawbus_memory.search.embedding import Embedding
from clawbus_memory.search.passages import passages
from clawbus_memory.search.query import understand

logger = logging.getLogger(__name__)

WATCH_SECONDS = 0.7
RETRY_SECONDS = 30.0
CONVERSATION_BATCH_SECONDS = 20.0
PATIENCE_SECONDS = 10.0
RECALL_PATIENCE_SECONDS = 0.05
LONGEST_RECALL_QUERY = 500
LONGEST_EMBEDDED_QUERY = 2000
CANDIDATES = 60
RECALL_CANDIDATES = 20
LONGEST_EXCERPT = 100_000


class SearchIndex:
    def __init__(self, service: Service) -> None:
        self._config = service.config
        self._log = service.log
        self._is_awaited = False
        self._library = Catalog(service)
        self._problem: str | None = None
        self._retry = asyncio.Event()

    async def run(self) -> None:
        """Watches the notes and writes the tables, until it is cancelled. No failure here stops a turn."""
        try:
            await self._let_the_gateway_start()
            await asyncio.gather(self._watch(), self._store())
        finally:
            await self._library.aclose()

    async def search(self, wanted: SearchWanted) -> SearchResults:
        agent = self._agent(wanted.agent_id)
        settings, unasked = self._config.current.memory_search(agent), wanted.unasked
        if unasked and not (settings.enabled and settings.recall):
            return SearchResults(results=())
        if not settings.enabled:
            raise ClawbusError(f"Memory search is switched off for {agent.id} by memorySearch.enabled.")
        if not unasked and not 0 < len(wanted.query.strip()) <= LONGEST_QUERY:
            raise ClawbusError(f"A query must have between 1 and {LONGEST_QUERY:,} characters.")
        collections, is_fresh = await self._collections(agent, wanted)
        degraded = None if is_fresh else "Some notes or conversations are still being read."
        text = wanted.query[:LONGEST_RECALL_QUERY] if unasked else wanted.query
        query = understand(text, collections, unasked=unasked) if collections else None
        if not query or (unasked and not query.weights):
            return SearchResults(results=(), degraded=degraded)

        most = min(wanted.max_results or settings.query.max_results, MOST_RESULTS)
        hybrid = settings.query.hybrid
        limit = RECALL_CANDIDATES if unasked else max(most, CANDIDATES) * hybrid.candidate_multiplier
        embedding = self._library.embedding_of(agent) if hybrid.vector_share else None
        nearest, matching = await asyncio.gather(
            self._nearest(embedding, text, collections, wanted, limit),
            asyncio.gather(*(candidates.by_keyword(collection, query, limit) for collection in collections)),
        )
        hidden = self._hidden(agent, wanted)
        pieces = [piece for found in matching for piece in found if not hidden(piece)]
        cosines = {piece: cosine for piece, cosine in nearest.items() if not hidden(piece)}
        if unasked:
            scored = ranking.clearly_fitting(query, pieces, cosines)
        else:
            ranked = ranking.rank(query, pieces, cosines, hybrid.vector_share)
            scored = ((score, piece) for score, piece in ranked if not hidden(piece))
        least = settings.query.min_score if wanted.min_score is None else wanted.min_score
        return SearchResults(
            results=passages(query, scored, most, least),
            degraded=degraded or (_why_keywords_only(embedding) if embedding else None),
        )

    async def conversation_lines(self, wanted: LinesWanted) -> Lines:
        agent = self._agent(wanted.agent_id)
        settings = self._config.current.memory_search(agent)
        found = None
        if settings.enabled and "sessions" in settings.sources and wanted.path.startswith(CONVERSATIONS):
            await asyncio.shield(self._library.read_conversations())
            key = wanted.path.removeprefix(CONVERSATIONS)
            found = self._library.conversations.find(agent.id, wanted.audience, key)
        if not (found and found.document.source):
            raise ClawbusError(f"{wanted.path[:300]} does not exist.")
        lines = found.lines[wanted.first - 1 : wanted.first - 1 + wanted.count]
        return Lines(text="\n".join(lines)[:LONGEST_EXCERPT], source=found.document.source)

    async def status(self, wanted: StatusWanted) -> IndexStatus:
        agent, library = self._agent(wanted.agent_id), self._library
        if not self._config.current.memory_search(agent).enabled:
            return IndexStatus(agent_id=agent.id, mode="off")
        embedding, self._is_awaited = library.embedding_of(agent), True
        if wanted.retry:
            self._problem = None
            self._retry.set()
            if embedding:
                embedding.retry()
        reading = asyncio.ensure_future(library.read_everything([agent]))
        is_read = await _finished([reading], 2)
        library.notice_losses()
        notes, collections = library.all_notes_of(agent), library.all_collections_of(agent)
        lines = sum(len(collection.holders) for collection in collections)
        embedded = sum(embedding.done(collection) for collection in collections) if embedding else 0
        is_stored = all(collection.stored_revision == collection.revision for collection in collections)
        is_embedded = not (embedding and lines) or (embedded == lines and embedding.is_usable)
        degraded = _why_keywords_only(embedding) if lines or not embedding else None
        files = sum(len(each.collection.documents) for each in notes)
        return IndexStatus(
            agent_id=agent.id,
            mode="keyword" if degraded else "hybrid",
            model=embedding.name if embedding else None,
            files=files,
            conversations=sum(len(collection.documents) for collection in collections) - files,
            lines=lines,
            embedded=embedded,
            current=is_read and is_stored and is_embedded,
            degraded=degraded,
            problem=self._problem or (embedding.problem if embedding else None),
            skipped=tuple(
                Skipped(
                    path=path if each.collection.audience == OWNER else f"{each.area.root}/{path}",
                    reason=reason,
                )
                for each in notes
                for path, reason in sorted(each.skipped.items())
            ),
        )

    async def forget(self, sessions: Collection[str]) -> None:
        """Erases sessions' conversations and summaries from disk: rows, vectors, old versions and index files.

        Call it after their events and summary files are gone, or they would be indexed again.
        It may run twice.
        """
        await self._library.forget(sessions)

    async def rebuild(self) -> None:
        """Throws the tables away. Keywords go on working while they are made anew in the background."""
        await self._library.discard()

    def _agent(self, agent_id: str) -> Agent:
        agents = self._config.current.agents
        if not (agent := agents.find(agent_id)):
            raise ClawbusError(agents.unknown(agent_id))
        return agent

    async def _collections(self, agent: Agent, wanted: SearchWanted) -> tuple[list[DocumentCollection], bool]:
        config, library = self._config.current, self._library
        sources = config.memory_search(agent).sources
        notes = library.notes_of(agent, wanted.audience) if "memory" in sources else []
        reading = [task for each in notes if (task := each.refresh(config.timezone))]
        with_conversations = not wanted.unasked and "sessions" in sources
        if with_conversations:
            reading.append(library.read_conversations())
        patience = PATIENCE_SECONDS
        if wanted.unasked:
            # Counted from the start of the reading, so that a long one holds up no turn after the first.
            began = max((each.reading_since for each in notes), default=0)
            patience = max(began + RECALL_PATIENCE_SECONDS - time.monotonic(), 0)
        is_fresh = await _finished(reading, patience)
        collections = [each.collection for each in notes]
        if with_conversations and (
            said := library.conversations.collections.get((agent.id, wanted.audience))
        ):
            collections.append(said)
        if wanted.unasked and not any(map(_has_more_than_the_prompt, collections)):
            return [], is_fresh
        return [collection for collection in collections if collection.pieces], is_fresh

    def _hidden(self, agent: Agent, wanted: SearchWanted) -> Callable[[Piece], bool]:
        """Tells the lines that the asker has before it already, and those that recall leaves alone."""
        if wanted.unasked:
            return lambda piece: bool(piece.document.source) or piece.line <= piece.document.prompt_lines
        own = self._library.conversations.find(agent.id, wanted.audience, wanted.session_key or "")
        return lambda piece: (
            own is not None and piece.document is own.document and piece.line >= own.turn_begins
        )

    async def _nearest(
        self,
        embedding: Embedding | None,
        text: str,
        collections: list[DocumentCollection],
        wanted: SearchWanted,
        limit: int,
    ) -> dict[Piece, float]:
        if not embedding or not any(
            collection.vectors_of(embedding.identity).keys for collection in collections
        ):
            return {}
        vector = await embedding.of_query(
            text[:LONGEST_EMBEDDED_QUERY], wanted.audience, unasked=wanted.unasked
        )
        if vector is None:
            return {}
        searches = (
            candidates.by_meaning(collection, embedding.identity, vector, limit) for collection in collections
        )
        return {piece: cosine for found in await asyncio.gather(*searches) for piece, cosine in found.items()}

    async def _let_the_gateway_start(self) -> None:
        """Importing LanceDB would take seconds from a runner that is starting in this process."""
        with suppress(TimeoutError):
            async with asyncio.timeout(RETRY_SECONDS):
                while not (self._is_awaited or await is_ready(self._log, "agent-runner")):
                    await asyncio.sleep(WATCH_SECONDS)

    async def _watch(self) -> None:
        batch_due = time.monotonic() + CONVERSATION_BATCH_SECONDS
        while True:
            try:
                await self._library.look_around()
                # Until someone searches, conversations cost a home nothing.
                if self._library.conversations.is_level and time.monotonic() > batch_due:
                    batch_due = time.monotonic() + CONVERSATION_BATCH_SECONDS
                    self._library.read_conversations()
            except Exception:
                logger.exception("Cannot watch the notes.")
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(WATCH_SECONDS)

    async def _store(self) -> None:
        while True:
            await self._library.changed.wait()
            # Changes come in bursts, and each write makes a file.
            await asyncio.sleep(0.2)
            self._library.changed.clear()
            self._retry.clear()
            try:
                await self._library.store()
                self._problem = None
            except Exception as error:
                self._problem = str(error)
                logger.error(
                    "The search index is behind. %s", error, exc_info=not isinstance(error, ClawbusError)
                )
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._retry.wait(), RETRY_SECONDS)
                self._library.changed.set()


async def _finished(work: Sequence["asyncio.Future[None]"], seconds: float) -> bool:
    """Waits a while, and leaves the work to go on."""
    done, pending = await asyncio.wait(work, timeout=seconds) if work else (set(), set())
    return not pending and not any(each.cancelled() or each.exception() for each in done)


def _has_more_than_the_prompt(collection: DocumentCollection) -> bool:
    notes = (note for note in collection.documents.values() if not note.source)
    return any(note.pieces[-1].line > note.prompt_lines for note in notes)


def _why_keywords_only(embedding: Embedding | None) -> str | None:
    if embedding and embedding.is_usable:
        return None
    if embedding is None:
        return 'Searching by keyword only. memorySearch.provider is "none".'
    return f"Searching by keyword only. {embedding.problem or f'The model {embedding.name} is loading.'}"
