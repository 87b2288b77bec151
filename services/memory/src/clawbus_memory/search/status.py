"""Describes the state of the search index, for `clawbus memory status` and for a degraded search."""

from clawbus_common.config.sections.agents import Agent
from clawbus_common.contracts.search import (
    IndexStatus,
    Skipped,
)
from clawbus_common.events.base import OWNER
from clawbus_common.text.i18n import tr
from clawbus_memory.search.catalog import SearchCatalog
from clawbus_memory.search.embedding_worker import EmbeddingWorker


def index_status(catalog: SearchCatalog, agent: Agent, *, is_read: bool, problem: str | None) -> IndexStatus:
    """Counts what is indexed for an agent. `problem` is why the tables could not be written, if so."""
    embedding = catalog.embedding_of(agent)
    notes, collections = catalog.all_notes_of(agent), catalog.all_collections_of(agent)
    lines = sum(len(collection.chunks_by_key) for collection in collections)
    embedded = sum(embedding.done(collection) for collection in collections) if embedding else 0
    is_stored = all(collection.stored_revision == collection.revision for collection in collections)
    is_embedded = not (embedding and lines) or (embedded == lines and embedding.is_usable)
    degraded = why_keywords_only(embedding) if lines or not embedding else None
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
        problem=problem or (embedding.problem if embedding else None),
        skipped=tuple(
            Skipped(
                path=path if each.collection.audience == OWNER else f"{each.area.root}/{path}",
                reason=reason,
            )
            for each in notes
            for path, reason in sorted(each.skipped.items())
        ),
    )


def why_keywords_only(embedding: EmbeddingWorker | None) -> str | None:
    """Returns why a search cannot go by meaning, or None if it can."""
    if embedding and embedding.is_usable:
        return None
    if embedding is None:
        return tr('Searching by keyword only. memorySearch.provider is "none".')
    if embedding.problem:
        return tr("Searching by keyword only. {problem}", problem=embedding.problem)
    return tr("Searching by keyword only. The model {model} is loading.", model=embedding.name)
