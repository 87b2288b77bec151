"""Memory search as the service sees it: it answers questions, and keeps itself current.

`service.serve` makes the one `SearchIndex`, and hands `index.forget` to whatever erases a session.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from clawbus_common.config.sections.agents import Agent
from clawbus_common.config.sections.memory_search import MOST_RESULTS
from clawbus_common.contracts.search import (
    CONVERSATIONS,
    LONGEST_QUERY,
    ConversationLinesRequest,
    IndexStatus,
    IndexStatusRequest,
    Lines,
    SearchRequest,
    SearchResults,
)
from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.service import Service, is_ready
from clawbus_common.text.i18n import in_language, tr
from clawbus_memory.search import candidates, ranking
from clawbus_memory.search.catalog import SearchCatalog
from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.documents import Chunk
from clawbus_memory.search.embedding_worker import EmbeddingWorker
from clawbus_memory.search.passages import passages
from clawbus_memory.search.query import parse_query
from clawbus_memory.search.status import index_status, why_keywords_only

logger = logging.getLogger(__name__)

WATCH_SECONDS = 0.7
RETRY_SECONDS = 30.0
CONVERSATION_BATCH_SECONDS = 20.0
READ_WAIT_SECONDS = 10.0
RECALL_WAIT_SECONDS = 0.05
LONGEST_RECALL_QUERY = 500
LONGEST_EMBEDDED_QUERY = 2000
CANDIDATES = 60
RECALL_CANDIDATES = 20
LONGEST_EXCERPT = 100_000


class SearchIndex:
    """Searches notes and conversations by keyword and by meaning."""

    def __init__(self, service: Service) -> None:
        self._config = service.config
        self._log = service.log
        self._is_awaited = False
        self._catalog = SearchCatalog(service)
        self._problem: str | None = None
        self._retry = asyncio.Event()

    async def run(self) -> None:
        """Watches the notes and writes the tables, until it is cancelled. No failure here stops a turn."""
        try:
            await self._let_the_gateway_start()
            await asyncio.gather(self._watch(), self._store())
        finally:
            await self._catalog.aclose()

    async def search(self, request: SearchRequest) -> SearchResults:
        """Returns the best passages that the agent and audience may see."""
        # A search from a session is for a model to read.
        with in_language("en" if request.session_key else self._config.current.language):
            return await self._search(request)

    async def _search(self, request: SearchRequest) -> SearchResults:
        agent = self._agent(request.agent_id)
        settings, unasked = self._config.current.memory_search(agent), request.unasked
        if unasked and not (settings.enabled and settings.recall):
            return SearchResults(results=())
        if not settings.enabled:
            raise ClawbusError(
                tr("Memory search is switched off for {agent} by memorySearch.enabled.", agent=agent.id)
            )
        if not unasked and not 0 < len(request.query.strip()) <= LONGEST_QUERY:
            raise ClawbusError(tr("A query must have between 1 and {most:,} characters.", most=LONGEST_QUERY))
        collections, is_fresh = await self._collections(agent, request)
        degraded = None if is_fresh else tr("Some notes or conversations are still being read.")
        text = request.query[:LONGEST_RECALL_QUERY] if unasked else request.query
        query = parse_query(text, collections, unasked=unasked) if collections else None
        if not query or (unasked and not query.weights):
            return SearchResults(results=(), degraded=degraded)

        most = min(request.max_results or settings.query.max_results, MOST_RESULTS)
        hybrid = settings.query.hybrid
        limit = RECALL_CANDIDATES if unasked else max(most, CANDIDATES) * hybrid.candidate_multiplier
        embedding = self._catalog.embedding_of(agent) if hybrid.vector_share else None
        nearest, matching = await asyncio.gather(
            self._nearest(embedding, text, collections, request, limit),
            asyncio.gather(*(candidates.by_keyword(collection, query, limit) for collection in collections)),
        )
        hidden = self._hidden(agent, request)
        chunks = [chunk for found in matching for chunk in found if not hidden(chunk)]
        cosines = {chunk: cosine for chunk, cosine in nearest.items() if not hidden(chunk)}
        if unasked:
            scored = ranking.clearly_fitting(query, chunks, cosines)
        else:
            ranked = ranking.rank(query, chunks, cosines, hybrid.vector_share)
            scored = ((score, chunk) for score, chunk in ranked if not hidden(chunk))
        least = settings.query.min_score if request.min_score is None else request.min_score
        return SearchResults(
            results=passages(query, scored, most, least),
            degraded=degraded or (why_keywords_only(embedding) if embedding else None),
        )

    async def conversation_lines(self, request: ConversationLinesRequest) -> Lines:
        """Returns lines of a conversation that a search has found, for `memory_get`."""
        agent = self._agent(request.agent_id)
        settings = self._config.current.memory_search(agent)
        found = None
        if settings.enabled and "sessions" in settings.sources and request.path.startswith(CONVERSATIONS):
            await asyncio.shield(self._catalog.read_conversations())
            key = request.path.removeprefix(CONVERSATIONS)
            found = self._catalog.conversations.find(agent.id, request.audience, key)
        if not (found and found.document.source):
            raise ClawbusError(f"{request.path[:300]} does not exist.")
        lines = found.lines[request.first - 1 : request.first - 1 + request.count]
        return Lines(text="\n".join(lines)[:LONGEST_EXCERPT], source=found.document.source)

    async def status(self, request: IndexStatusRequest) -> IndexStatus:
        """Says how much of an agent's memory is indexed, and what is wrong."""
        agent, catalog = self._agent(request.agent_id), self._catalog
        if not self._config.current.memory_search(agent).enabled:
            return IndexStatus(agent_id=agent.id, mode="off")
        embedding, self._is_awaited = catalog.embedding_of(agent), True
        if request.retry:
            self._problem = None
            self._retry.set()
            if embedding:
                embedding.retry()
        reading = asyncio.ensure_future(catalog.read_everything([agent]))
        is_read = await _finished([reading], 2)
        catalog.detect_deleted_tables()
        return index_status(catalog, agent, is_read=is_read, problem=self._problem)

    async def forget(self, sessions: Collection[str]) -> None:
        """Erases sessions' conversations and summaries from disk: rows, vectors, old versions and index files.

        Call it after their events and summary files are gone, or they would be indexed again.
        It may run twice.
        """
        await self._catalog.forget(sessions)

    async def rebuild(self) -> None:
        """Throws the tables away. Keywords go on working while they are rebuilt in the background."""
        await self._catalog.discard()

    def _agent(self, agent_id: str) -> Agent:
        agents = self._config.current.agents
        if not (agent := agents.find(agent_id)):
            raise ClawbusError(agents.unknown(agent_id))
        return agent

    async def _collections(
        self, agent: Agent, request: SearchRequest
    ) -> tuple[list[DocumentCollection], bool]:
        """Returns the collections to search, and whether they are up to date."""
        config, catalog = self._config.current, self._catalog
        sources = config.memory_search(agent).sources
        notes = catalog.notes_of(agent, request.audience) if "memory" in sources else []
        reading = [task for each in notes if (task := each.refresh(config.timezone))]
        with_conversations = not request.unasked and "sessions" in sources
        if with_conversations:
            reading.append(catalog.read_conversations())
        wait = READ_WAIT_SECONDS
        if request.unasked:
            # Counted from the start of the reading, so that a long one holds up no turn after the first.
            began = max((each.reading_since for each in notes), default=0)
            wait = max(began + RECALL_WAIT_SECONDS - time.monotonic(), 0)
        is_fresh = await _finished(reading, wait)
        collections = [each.collection for each in notes]
        if with_conversations and (
            said := catalog.conversations.collections.get((agent.id, request.audience))
        ):
            collections.append(said)
        if request.unasked and not any(map(_has_more_than_the_prompt, collections)):
            return [], is_fresh
        return [collection for collection in collections if collection.chunks], is_fresh

    def _hidden(self, agent: Agent, request: SearchRequest) -> Callable[[Chunk], bool]:
        """Returns a test for the lines to leave out: those already in the prompt, and those that recall skips."""
        if request.unasked:
            return lambda chunk: bool(chunk.document.source) or chunk.line <= chunk.document.prompt_lines
        own = self._catalog.conversations.find(agent.id, request.audience, request.session_key or "")
        return lambda chunk: (
            own is not None and chunk.document is own.document and chunk.line >= own.turn_begins
        )

    async def _nearest(
        self,
        embedding: EmbeddingWorker | None,
        text: str,
        collections: list[DocumentCollection],
        request: SearchRequest,
        limit: int,
    ) -> dict[Chunk, float]:
        if not embedding or not any(
            collection.vectors_of(embedding.identity).keys for collection in collections
        ):
            return {}
        vector = await embedding.of_query(
            text[:LONGEST_EMBEDDED_QUERY], request.audience, unasked=request.unasked
        )
        if vector is None:
            return {}
        searches = (
            candidates.by_vector(collection, embedding.identity, vector, limit) for collection in collections
        )
        return {chunk: cosine for found in await asyncio.gather(*searches) for chunk, cosine in found.items()}

    async def _let_the_gateway_start(self) -> None:
        """Waits for a runner to be ready. Importing LanceDB would take seconds from one that is starting."""
        with suppress(TimeoutError):
            async with asyncio.timeout(RETRY_SECONDS):
                while not (self._is_awaited or await is_ready(self._log, "agent-runner")):
                    await asyncio.sleep(WATCH_SECONDS)

    async def _watch(self) -> None:
        batch_due = time.monotonic() + CONVERSATION_BATCH_SECONDS
        while True:
            try:
                await self._catalog.poll_for_changes()
                # Until someone searches, conversations cost a home nothing.
                if self._catalog.conversations.is_loaded and time.monotonic() > batch_due:
                    batch_due = time.monotonic() + CONVERSATION_BATCH_SECONDS
                    self._catalog.read_conversations()
            except Exception:
                logger.exception("Cannot watch the notes.")
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(WATCH_SECONDS)

    async def _store(self) -> None:
        while True:
            await self._catalog.changed.wait()
            # Changes come in bursts, and each write makes a file.
            await asyncio.sleep(0.2)
            self._catalog.changed.clear()
            self._retry.clear()
            try:
                await self._catalog.store()
                self._problem = None
            except Exception as error:
                self._problem = str(error)
                logger.error(
                    "The search index is behind. %s", error, exc_info=not isinstance(error, ClawbusError)
                )
                with suppress(TimeoutError):
                    async with asyncio.timeout(RETRY_SECONDS):
                        await self._retry.wait()
                self._catalog.changed.set()


async def _finished(work: Sequence["asyncio.Future[None]"], seconds: float) -> bool:
    """Waits up to `seconds`, and says whether all the work has succeeded. It goes on either way."""
    done, pending = await asyncio.wait(work, timeout=seconds) if work else (set(), set())
    return not pending and not any(each.cancelled() or each.exception() for each in done)


def _has_more_than_the_prompt(collection: DocumentCollection) -> bool:
    notes = (note for note in collection.documents.values() if not note.source)
    return any(note.chunks[-1].line > note.prompt_lines for note in notes)
