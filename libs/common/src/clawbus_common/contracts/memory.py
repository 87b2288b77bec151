"""What the memory service can be asked. It alone opens the projections, so every read comes through here."""

import uuid
from datetime import datetime
from typing import Literal

from pydantic import Field

from clawbus_common.bus.log import Log
from clawbus_common.bus.rpc import Method
from clawbus_common.events.base import Frozen
from clawbus_common.runtime.long_calls import while_alive

# An answer waits until the projection has caught up, which can mean reading the whole log.
CATCH_UP_SECONDS = 900
FORGET_SECONDS = 24 * 3600
SESSIONS_PER_PAGE = 1000
LONGEST_SEARCH = 200


class SessionSummary(Frozen):
    key: str
    agent_id: str
    audience: str | None
    messages: int
    """The user's, the assistant's and the tools' together."""
    input_tokens: int
    output_tokens: int
    created_at: datetime
    updated_at: datetime
    first_seq: int
    parent: str | None = None
    """The key of the session that it is a sub-agent or a fork of."""
    forked_at: int | None = None
    """For a fork: the last event that it inherits. A rerun has 0."""


class SessionListRequest(Frozen):
    agent_id: str | None = None
    after: int = 0
    """The `first_seq` of the previous page's last session."""
    limit: int = Field(default=SESSIONS_PER_PAGE, ge=1, le=SESSIONS_PER_PAGE)


class SessionPage(Frozen):
    sessions: tuple[SessionSummary, ...]
    """In the order in which they began, which new events cannot change."""


class SessionSearchRequest(Frozen):
    agent_id: str | None = None
    text: str = Field(default="", max_length=LONGEST_SEARCH)
    """Words that must all be in the key or in one message, in any case. Parts of words count."""
    key: str | None = None
    """Only this session."""
    parent: str | None = None
    """Only the sub-agents and forks of the session with this key."""
    offset: int = Field(default=0, ge=0, lt=2**31)
    limit: int = Field(default=50, ge=1, le=200)


class FoundSession(SessionSummary):
    subject: str
    rerun: bool
    usd: float | None
    """Unset where no call had a known price."""
    snippet: str
    """From the latest message that matches, or else from the latest that was said."""
    snippet_seq: int | None


class FoundSessions(Frozen):
    sessions: tuple[FoundSession, ...]
    """The most recently active first."""
    total: int
    """On all pages."""


class CauseRequest(Frozen):
    cause: str


class SessionOfCause(Frozen):
    key: str
    subject: str
    agent_id: str
    parent: str | None
    forked_at: int | None
    first_seq: int
    last_seq: int
    """Its first and last events with this cause. Others may lie between them."""


class CallCost(Frozen):
    call: str
    """The ledger's name for it: the session's subject, a space and the request's id."""
    usd: float | None
    """All its tries together. Unset where the price is not known."""
    saved_usd: float


class WorkOfCause(Frozen):
    """The sessions and the model calls that one message set off."""

    sessions: tuple[SessionOfCause, ...]
    """In the order in which they joined in."""
    calls: tuple[CallCost, ...]


class FailuresRequest(Frozen):
    since: datetime | None = None
    limit: int = Field(default=20, ge=1, le=200)


class RecentFailure(Frozen):
    seq: int
    time: datetime
    kind: Literal["turn", "model", "delivery", "job"]
    """`model` is a call that failed in a turn that did not."""
    fault: str
    """The event's own word for it, such as `budget`, `transient` or `undelivered`."""
    name: str | None
    """The model, the channel or the job's id."""
    reason: str
    cause: str
    session_key: str | None
    agent_id: str | None


class RecentFailures(Frozen):
    failures: tuple[RecentFailure, ...]
    """The latest first."""


class RunningTurn(Frozen):
    session_key: str
    agent_id: str
    turn: str
    cause: str
    seq: int
    started_at: datetime
    doing: Literal["model", "tool", "approval", "starting"]
    name: str | None
    """The model or the tool that it asked for last."""


class RunningTurns(Frozen):
    turns: tuple[RunningTurn, ...]
    """The oldest first."""


class RebuildRequest(Frozen):
    pass


class RowCounts(Frozen):
    sessions: int
    messages: int
    model_calls: int


class ForgetSessionRequest(Frozen):
    key: str
    dry_run: bool = False
    ticket: str = ""


class ForgetIdleRequest(Frozen):
    since: datetime
    """Sessions go in which nothing has happened since then, nor in any of their descendants."""
    dry_run: bool = False
    ticket: str = ""


class ForgetOutcomeRequest(Frozen):
    ticket: str


class ForgottenJob(Frozen):
    id: str
    name: str


class Forgotten(Frozen):
    """What was erased, or in a dry run would be."""

    sessions: tuple[str, ...]
    """The keys of the session and its descendants."""
    files: tuple[str, ...]
    """The Markdown files that they wrote to, which stay."""
    jobs: tuple[ForgottenJob, ...] = ()
    """Those that were asked for in them, and go with them."""


class Nothing(Frozen):
    """The question or the answer of a method that has none."""


FORGET = Method("memory", "forget", ForgetSessionRequest, Forgotten)
FORGET_IDLE = Method("memory", "forget_idle", ForgetIdleRequest, Forgotten)
FORGET_OUTCOME = Method("memory", "forget_outcome", ForgetOutcomeRequest, Forgotten)
"""Gives the answer of the call with that ticket again."""
ERASE_JOBS = Method("memory", "erase_jobs", Nothing, Nothing)
"""Answers once the text of every removed job is off the disk, but for those that are still running."""
NOTE_CHANGES = Method("memory", "note_changes", Nothing, Nothing)
"""Answers once the log has every change made to shared memory so far."""
LIST_SESSIONS = Method("memory", "list_sessions", SessionListRequest, SessionPage)
FIND_SESSIONS = Method("memory", "find_sessions", SessionSearchRequest, FoundSessions)
SESSIONS_OF_CAUSE = Method("memory", "sessions_of_cause", CauseRequest, WorkOfCause)
RECENT_FAILURES = Method("memory", "recent_failures", FailuresRequest, RecentFailures)
RUNNING_TURNS = Method("memory", "running_turns", Nothing, RunningTurns)
REBUILD = Method("memory", "rebuild", RebuildRequest, RowCounts)


async def forget_session(log: Log, request: ForgetSessionRequest | ForgetIdleRequest) -> Forgotten:
    """Erases sessions, and waits for as long as that takes. It may restart the broker meanwhile."""
    request = request.model_copy(update={"ticket": uuid.uuid4().hex})
    call = (
        FORGET.call(log, request, timeout=FORGET_SECONDS)
        if isinstance(request, ForgetSessionRequest)
        else FORGET_IDLE.call(log, request, timeout=FORGET_SECONDS)
    )
    outcome = ForgetOutcomeRequest(ticket=request.ticket)
    return await while_alive(
        log, "memory", call, lambda: FORGET_OUTCOME.call(log, outcome, timeout=FORGET_SECONDS)
    )


async def all_sessions(log: Log, agent_id: str | None = None) -> list[SessionSummary]:
    """Returns every session, the most recently active first."""
    sessions: list[SessionSummary] = []
    while True:
        request = SessionListRequest(agent_id=agent_id, after=sessions[-1].first_seq if sessions else 0)
        page = await LIST_SESSIONS.call(log, request, timeout=CATCH_UP_SECONDS)
        sessions += page.sessions
        if len(page.sessions) < request.limit:
            return sorted(sessions, key=lambda session: session.updated_at, reverse=True)
