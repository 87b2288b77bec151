"""Reads other sessions for the `sessions_*` tools and for `/subagents`."""

from collections import deque

from clawbus_common.bus.log import Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Audience
from clawbus_common.events.messages import Cancellation, MessageAccepted
from clawbus_common.events.session import ModelResponded, ToolFinished
from clawbus_common.history.imported import unfolded
from clawbus_common.history.lineage import history_of
from clawbus_common.text.i18n import tr, translatable
from clawbus_runner.core import tokens
from clawbus_runner.core.state import State, Work

LINE_TOKENS = 500
RUNNING = translatable("- {work} (running), {key}: {label}")
ENDED = translatable("- {work} (ended), {key}: {label}")


async def last_messages(
    log: Log, key: str, audience: Audience, count: int, *, tools: bool
) -> tuple[str, set[str]]:
    """Returns a session's last messages as text, and the subjects that they come from.

    Another audience's session counts as missing.
    """
    subject = subjects.session(key)
    lines = deque[tuple[str, tuple[str, ...]]](maxlen=count)
    async for record in unfolded(history_of(log, subject)):
        if record.origin.audience != audience:
            continue
        match event := record.event:
            case MessageAccepted() if not isinstance(event, Cancellation):
                lines.append((f"[{event.heading}] {event.text}", event.borrowed))
            case ModelResponded() if event.purpose == "answer":
                calls = [f"{call.name}({call.arguments})" for call in event.calls] if tools else []
                if event.text or calls:
                    lines.append((" ".join(["[assistant]", event.text, *calls]), ()))
            case ToolFinished() if tools:
                lines.append((f"[result of {event.name}] {event.text}", event.borrowed))
    if not lines:
        raise ClawbusError(tr("There is no session {key} here.", key=key))
    text = "\n\n".join(tokens.shorten(line, LINE_TOKENS) for line, _ in lines)
    return text, {subject}.union(*(sources for _, sources in lines))


def open_work(state: State, audience: Audience) -> list[Work]:
    """Returns the running work that an audience may know of. The session may have had another when it began."""
    return [
        work for work in state.work.values() if not work.report and work.caller.origin.audience == audience
    ]


def children_overview(state: State, audience: Audience) -> str:
    """Lists a session's sub-agents, one a line."""
    running = {
        work.id: (work.began.message.session_key, work.began.label) for work in open_work(state, audience)
    }
    earlier = state.children if state.audience == audience else {}
    lines = [
        tr(RUNNING if work in running else ENDED, work=work, key=key, label=label)
        for work, (key, label) in {**earlier, **running}.items()
    ]
    return "\n".join(lines) or tr("No sub-agent has been hired here.")


def running_work(state: State, audience: Audience, target: str) -> tuple[str, ...]:
    """Returns the ids of the running work that an id, a session key, a label or `all` means."""
    found = tuple(
        work.id
        for work in open_work(state, audience)
        if target in ("all", work.id, work.began.message.session_key, work.began.label)
    )
    if not found:
        problem = tr("Nothing called {name!r} is running.", name=target[:80])
        raise ClawbusError(f"{problem}\n{children_overview(state, audience)}")
    return found
