"""Asking the memory service to search."""

from datetime import date
from typing import Any, Literal

from pydantic import Field
from pydantic.alias_generators import to_camel

from clawbus_common.bus.rpc import Method
from clawbus_common.events.base import Audience, Frozen

LONGEST_QUERY = 10_000


class SearchRequest(Frozen):
    agent_id: str
    audience: Audience
    query: str
    max_results: int | None = Field(default=None, ge=1)
    min_score: float | None = None
    unasked: bool = False
    """For recall: only notes, only what clearly fits, and no waiting for a model or an index."""
    session_key: str | None = None
    """The session that asks."""


class SearchHit(Frozen):
    path: str
    start_line: int
    end_line: int
    score: float
    snippet: str
    date: date
    source: str | None = None
    """The subject of the session that the text comes from, if it does."""


class SearchResults(Frozen):
    results: tuple[SearchHit, ...]
    degraded: str | None = None

    def as_json(self) -> dict[str, Any]:
        """Returns the results as users and models get them."""
        results = [found.model_dump(mode="json", exclude={"source"}) for found in self.results]
        shown = {"results": [{to_camel(name): value for name, value in each.items()} for each in results]}
        return shown | ({"degraded": self.degraded} if self.degraded else {})


SEARCH = Method("memory", "search", SearchRequest, SearchResults)

CONVERSATIONS = "conversations/"
"""A conversation's path is this and its session key."""


class ConversationLinesRequest(Frozen):
    agent_id: str
    audience: Audience
    path: str
    first: int = Field(default=1, ge=1)
    count: int = Field(default=120, ge=1)


class Lines(Frozen):
    text: str
    source: str
    """The subject of the session."""


CONVERSATION_LINES = Method("memory", "conversation_lines", ConversationLinesRequest, Lines)


class IndexStatusRequest(Frozen):
    agent_id: str
    retry: bool = False
    """Try again now whatever has failed."""


class Skipped(Frozen):
    path: str
    reason: str


class IndexStatus(Frozen):
    """The state of an agent's search index, over all its audiences."""

    agent_id: str
    mode: Literal["hybrid", "keyword", "off"]
    """How a search is answered now."""
    model: str | None = None
    files: int = 0
    conversations: int = 0
    lines: int = 0
    """Distinct ones, with each part of a long line counted."""
    embedded: int = 0
    current: bool = True
    degraded: str | None = None
    problem: str | None = None
    """Why the index will not become current unaided."""
    skipped: tuple[Skipped, ...] = ()


INDEX_STATUS = Method("memory", "index_status", IndexStatusRequest, IndexStatus)


class EmbeddingsRequest(Frozen):
    agent_id: str
    """Whose `memorySearch` says whom to call. Keys never travel on the bus."""
    audience: Audience
    model: str
    texts: tuple[str, ...]
    timeout_seconds: float


class Embeddings(Frozen):
    vectors: str = ""
    """Base64 of 16-bit floats, one text after another."""
    refusal: str | None = None
    """Why the provider would not take this request, though it may take a smaller one."""


EMBED = Method("agent-runner", "embed", EmbeddingsRequest, Embeddings)
