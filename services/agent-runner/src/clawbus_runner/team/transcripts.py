"""What other sessions are doing, and what was said in them."""

from collections import deque

from clawbus_common.bus.log import Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Audience
from clawbus_common.events.messages import Cancellation, MessageAccepted
from clawbus_common.events.session import ModelResponded, ToolFinished
from clawbus_common.history.imported import unfolded
from clawbus_common.history.lineage import history_of
from clawbus_runner.core import tokens
from clawbus_runner.core.state import State

LINE_TOKENS = 500


async def last_messages(
    log: Log, key: str, audience: Audience, count: int, *, tools: bool
) -> tuple[str, set[str]]:
    """The text, and the subjects that it comes from. Another audience's session is as good as missing."""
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
        raise ClawbusError(f"There is no session {key} here.")
    text = "\n\n".join(tokens.shorten(line, LINE_TOKENS) for line, _ in lines)
    return text, {subject}.union(*(sources for _, sources in lines))


def children_overview(state: State) -> str:
    running = {
        work.id: (work.began.message.session_key, work.began.label)
        for work in state.work.values()
        if not work.report
    }
    lines = [
        f"- {work} ({'running' if work in running else 'ended'}), {key}: {label}"
        for work, (key, label) in {**state.children, **running}.items()
    ]
    return "\n".join(lines) or "No sub-agent has been hired here."


def running_work(state: State, target: str) -> tuple[str, ...]:
    """The work that an id, a session key or `all` means."""
    found = tuple(
        work.id
        for work in state.work.values()
        if not work.report and target in ("all", work.id, work.began.message.session_key, work.began.label)
    )
    if not found:
        raise ClawbusError(f"Nothing called {target[:80]!r} is running.\n{children_overview(state)}")
    return found
