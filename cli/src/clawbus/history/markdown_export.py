"""A session and its sub-agents as a document to read."""

import re
from collections.abc import AsyncGenerator, Iterator
from datetime import tzinfo
from textwrap import indent

from clawbus.history.reading import family
from clawbus.history.timeline import speaker
from clawbus.output import harmless
from clawbus_common.access import session_keys
from clawbus_common.bus.log import Log
from clawbus_common.events.codec import Event
from clawbus_common.events.forks import SessionForked
from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.messages import MessageAccepted, attachments_of
from clawbus_common.events.session import ModelResponded, ToolFinished, TurnEnded
from clawbus_common.events.steering import ReplyRequested
from clawbus_common.history.imported import unfold
from clawbus_common.text.i18n import tr


async def lines(log: Log, key: str, zone: tzinfo) -> AsyncGenerator[str]:
    """Yields the Markdown of a session and then of each sub-agent."""
    async for member, records in family(log, key):
        name = _inline(member)
        yield (
            tr("# Session {name}", name=name) if member == key else tr("# Sub-agent {name}", name=name)
        ) + "\n"
        agent = tr("Agent {id}", id=session_keys.split(member)[0])
        async for record in records:
            for said in unfold(record):
                for title, body in _sections(said.event, agent, isinstance(record.event, HistoryImported)):
                    yield f"## {_inline(title)}, {said.time.astimezone(zone):%Y-%m-%d %H:%M:%S}\n\n{body}\n"


def _sections(event: Event, agent: str, is_imported: bool) -> Iterator[tuple[str, str]]:
    match event:
        case MessageAccepted():
            files = (tr("Attached: {name}", name=attachment.name) for attachment in attachments_of(event))
            yield speaker(event), _quoted("\n\n".join(filter(None, (event.text, *files))))
        case NoteAdded(kind="speech"):
            yield tr("Spoken"), _quoted(event.text)
        case ModelResponded() if event.calls or is_imported:
            if event.text.strip():
                yield agent, _quoted(event.text)
            for call in event.calls:
                yield tr("Call of {name}", name=call.name), _fenced(call.arguments)
        case ToolFinished():
            yield (
                tr("Result of {name} ({outcome})", name=event.name, outcome=event.outcome),
                _fenced(event.text),
            )
        case TurnEnded() | ReplyRequested() if text := event.reply.without(event.reply.remarks):
            yield agent, _quoted(text)
        case SessionForked():
            yield tr("Fork"), tr("Forked here from {parent}.", parent=_inline(event.parent))
        case Compacted():
            yield tr("Compaction"), _quoted(event.text)


def _inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<&]|\b_|_\b", r"\\\g<0>", " ".join(harmless(text).split()))


def _quoted(text: str) -> str:
    """Keeps the text's own Markdown, unless a viewer could take some of it for HTML or a remote picture."""
    text = harmless(text)
    return _fenced(text) if "<" in text or "![" in text else indent(text, "> ", lambda _: True)


def _fenced(text: str) -> str:
    text = harmless(text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
