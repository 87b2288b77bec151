"""All the document collections of a home: which exist, who sees which, and which model embeds each."""

import asyncio
import logging
from collections.abc import Collection, Iterable

from clawbus_common.access import audiences
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import OWNER, Audience
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr
from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.conversations import ConversationIndexer
from clawbus_memory.search.documents import count_terms
from clawbus_memory.search.embedders import Embedder, LocalEmbedder, ProviderEmbedder
from clawbus_memory.search.embedding_worker import EmbeddingWorker
from clawbus_memory.search.notes import NoteArea, NoteIndexer, areas_of
from clawbus_memory.search.storage import IndexStorage

logger = logging.getLogger(__name__)


class SearchCatalog:
    """Makes collections, their indexers and embedding workers on demand, and writes them to disk."""

    def __init__(self, service: Service) -> None:
        self._log = service.log
        self._config = service.config
        self._storage = IndexStorage(service.config.home.projections / "lancedb")
        self.changed = asyncio.Event()
        self.conversations = ConversationIndexer(service.log, self._storage.folder, self._new_collection)
        self._notes: dict[NoteArea, NoteIndexer] = {}
        self._seen_by: dict[tuple[str, Audience], list[NoteIndexer]] = {}
        self._embeddings: dict[str, EmbeddingWorker] = {}
        self._catching_up: asyncio.Task[None] | None = None
        self._applied_config: Config | None = None

    def notes_of(self, agent: Agent, audience: Audience) -> list[NoteIndexer]:
        """Returns the indexers of the notes that an agent may search for an audience."""
        config, home = self._config.current, self._config.home
        folders = audiences.folders_for(config, home, agent, audience)
        areas = areas_of(folders, audiences.shared_folder(config, home) if audience == OWNER else None)
        for area in areas:
            if area not in self._notes:
                name = f"notes {area.root} {area.locations[0].name} {sorted(area.others)}"
                self._notes[area] = NoteIndexer(area, self._new_collection(name, audience))
        self._seen_by[agent.id, audience] = [self._notes[area] for area in areas]
        return self._seen_by[agent.id, audience]

    def all_notes_of(self, agent: Agent) -> list[NoteIndexer]:
        return [each for (reader, _), seen in self._seen_by.items() if reader == agent.id for each in seen]

    def all_collections_of(self, agent: Agent) -> list[DocumentCollection]:
        collections = [each.collection for each in self.all_notes_of(agent)]
        if self.conversations.is_loaded and "sessions" in self._config.current.memory_search(agent).sources:
            collections += [
                collection
                for (reader, _), collection in self.conversations.collections.items()
                if reader == agent.id
            ]
        return collections

    def embedding_of(self, agent: Agent) -> EmbeddingWorker | None:
        """Returns the worker of an agent's embedding model, or None if it searches by keyword only."""
        if not (identity := self._model_of(agent)):
            return None
        if identity not in self._embeddings:
            name, _, _ = identity.partition("\n")
            provider, _, model = name.partition("/")
            embedder: Embedder = (
                LocalEmbedder(self._config, model)
                if self._runs_here(agent, provider)
                else ProviderEmbedder(
                    self._log, lambda: next((a.id for a in self._users_of(identity)), ""), name
                )
            )

            def collections() -> list[DocumentCollection]:
                return list(
                    dict.fromkeys(s for a in self._users_of(identity) for s in self.all_collections_of(a))
                )

            self._embeddings[identity] = EmbeddingWorker(name, identity, embedder, self._storage, collections)
        return self._embeddings[identity]

    def read_conversations(self) -> "asyncio.Task[None]":
        """Starts to read what has been said up to now."""
        self._catching_up = asyncio.create_task(self.conversations.catch_up(self._config.current.timezone))
        self._catching_up.add_done_callback(self._caught_up)
        return self._catching_up

    async def read_everything(self, agents: Iterable[Agent]) -> None:
        """Reads all conversations, and these agents' notes for every audience."""
        await asyncio.shield(self.read_conversations())
        for agent in agents:
            others = [audience for reader, audience in self.conversations.collections if reader == agent.id]
            for audience in {OWNER, *others}:
                for notes in self.notes_of(agent, audience):
                    await notes.settle(self._config.current.timezone)

    async def poll_for_changes(self) -> None:
        """Notices edits to the owner's notes, changes of model, and deleted tables."""
        config = self._config.current
        agents = [agent for agent in config.agents.all if config.memory_search(agent).enabled]
        # Other audiences' notes are looked at whenever they are searched, which recall does on each turn.
        for notes in {notes for agent in agents for notes in self.notes_of(agent, OWNER)}:
            notes.refresh(config.timezone, surely=True)
        if config is not self._applied_config:
            self._applied_config = config
            in_use = {self.embedding_of(agent) for agent in agents}
            for identity, embedding in list(self._embeddings.items()):
                if embedding in in_use:
                    embedding.retry()
                else:
                    await self._embeddings.pop(identity).aclose()
        self.detect_deleted_tables()

    def detect_deleted_tables(self) -> None:
        """Has the tables written again whose folders were deleted."""
        for collection in self._collections():
            if any(table.was_deleted for table in collection.tables):
                collection.touch()
        if self.conversations.table.was_deleted:
            self.changed.set()

    async def store(self) -> None:
        """Writes what has changed to the tables, and wakes the embedding workers."""
        async with self._storage.writing:
            try:
                if self.conversations.table.was_deleted:
                    raise FileNotFoundError("it was deleted")
                await self.conversations.save()
            except Exception as error:  # LanceDB has no exceptions of its own.
                was_saved = self.conversations.table.folder.exists() or self.conversations.table.was_deleted
                await self.conversations.discard()
                if not was_saved:
                    raise ClawbusError(
                        tr(
                            "Cannot write {folder}: {cause}.",
                            folder=self._storage.folder,
                            cause=str(error)[:200],
                        )
                    ) from None
                logger.warning("Rebuilding %s from the log: %.200s", self.conversations.table.folder, error)
                self.read_conversations()
        for collection in self._collections():
            if collection.stored_revision != collection.revision:
                async with self._storage.writing:
                    await self._storage.sync(collection)
        for embedding in self._embeddings.values():
            embedding.wake.set()

    async def forget(self, sessions: Collection[str]) -> None:
        """Removes sessions from every collection, and rewrites the tables that held them."""
        agents = self._config.current.agents.all
        await self.read_everything(agents)
        async with self._storage.writing:
            await self.conversations.forget(sessions)
            in_use: dict[DocumentCollection, set[str]] = {}
            for agent in agents:
                for collection in self.all_collections_of(agent):
                    in_use.setdefault(collection, set()).update(filter(None, [self._model_of(agent)]))
            for collection in self._collections():
                for summary in [each for each in collection.documents.values() if each.source in sessions]:
                    collection.remove(summary, count_terms(summary.chunks))
                # What nobody uses any more is not worth cleaning, and goes altogether.
                models = in_use.get(collection, set())
                collection.vectors = {model: collection.vectors_of(model) for model in models}
                await self._storage.keep_only(
                    collection.folder, [table.folder for table in collection.tables]
                )
                await self._storage.sync(collection, scrub=True)
            kept = [
                self.conversations.table.folder,
                *(collection.folder for collection in self._collections()),
            ]
            await self._storage.keep_only(self._storage.folder, kept)

    async def discard(self) -> None:
        """Deletes all tables, so that they are written again."""
        async with self._storage.writing:
            was_read = self.conversations.is_loaded
            await self.conversations.discard()
            for collection in self._collections():
                for table in collection.tables:
                    await asyncio.to_thread(table.discard)
                collection.touch()
            await self._storage.keep_only(self._storage.folder, [])
        if was_read:
            await self.read_conversations()

    async def aclose(self) -> None:
        if self._catching_up:
            self._catching_up.cancel()
        for notes in self._notes.values():
            notes.close()
        for embedding in list(self._embeddings.values()):
            await embedding.aclose()

    def _collections(self) -> list[DocumentCollection]:
        """Returns the collections that are fully loaded. Syncing another would delete rows still to come."""
        said = self.conversations.collections.values() if self.conversations.is_loaded else ()
        return [*(notes.collection for notes in self._notes.values() if notes.is_loaded), *said]

    def _new_collection(self, name: str, audience: Audience) -> DocumentCollection:
        return DocumentCollection(self._storage.folder, name, audience, self.changed)

    def _model_of(self, agent: Agent) -> str | None:
        """Returns the embedding model's name, and on a second line the address of its server."""
        settings = self._config.current.memory_search(agent)
        if not (ref := settings.model_ref):
            return None
        if settings.local.model_path and ref.startswith("local/"):
            ref = f"local/{self._config.home.resolve(settings.local.model_path)}"
        return f"{ref}\n{settings.remote.base_url or ''}"

    def _runs_here(self, agent: Agent, provider: str) -> bool:
        # People also give the name `local` to a chat server of their own, which is used only if a model is named.
        config = self._config.current
        return provider == "local" and not (
            "local" in config.models.providers and config.memory_search(agent).model
        )

    def _users_of(self, model: str) -> list[Agent]:
        return [agent for agent in self._config.current.agents.all if self._model_of(agent) == model]

    def _caught_up(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            logger.warning("Cannot read the conversations from the log: %r", error)
        elif any(
            collection.stored_revision != collection.revision
            for collection in self.conversations.collections.values()
        ):
            self.changed.set()
