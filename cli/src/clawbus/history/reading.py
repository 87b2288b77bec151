"""Reads a session, or a session and its sub-agents, from the log."""

from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

from clawbus_common.bus.log import Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.codec import Record, UnreadableEvent
from clawbus_common.events.forgetting import SessionForgotten
from clawbus_common.events.work import WorkBegan
from clawbus_common.history.lineage import history_of
from clawbus_common.text.i18n import tr


async def session_records(log: Log, key: str, until: int | None = None) -> AsyncGenerator[Record]:
    """Yields a session's own events up to `until`, without those that a fork inherits."""
    await require_session(log, key)
    async with aclosing(log.read(subjects.session(key))) as records:
        async for record in records:
            if until is not None and record.seq > until:
                return
            yield record


async def require_session(log: Log, key: str) -> None:
    """Raises unless the session exists and has not been forgotten."""
    if not await _exists(log, key):
        raise ClawbusError(
            tr("There is no session {key!r}. `clawbus sessions list` shows the keys.", key=key)
        )


async def _exists(log: Log, key: str) -> bool:
    try:
        last = await log.last(subjects.session(key))
    except UnreadableEvent:
        return True
    return last is not None and not isinstance(last.event, SessionForgotten)


async def family(log: Log, key: str) -> AsyncGenerator[tuple[str, AsyncGenerator[Record]]]:
    """Yields the key and history of a session, then of each sub-agent that turns up as the histories are read."""
    await require_session(log, key)
    waiting, known = deque([key]), {key}

    async def noting_children(parent: str) -> AsyncGenerator[Record]:
        async for record in history_of(log, subjects.session(parent)):
            task = record.event.message if isinstance(record.event, WorkBegan) else None
            if task and task.parent and task.session_key not in known:
                known.add(task.session_key)
                waiting.append(task.session_key)
            yield record

    while waiting:
        if await _exists(log, member := waiting.popleft()):
            yield member, noting_children(member)
