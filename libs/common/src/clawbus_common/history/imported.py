"""Shows imported messages as the events that would have carried them here."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterator
from dataclasses import replace
from typing import assert_never

from clawbus_common.events.base import Address, Sender
from clawbus_common.events.codec import Record
from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.imports import HistoryImported, ImportedMessage
from clawbus_common.events.messages import UserMessage
from clawbus_common.events.request_format import portable_id
from clawbus_common.events.session import ModelResponded, ToolFinished

NOWHERE = Address(channel="import", chat="")

ImportedEvent = UserMessage | ModelResponded | ToolFinished | NoteAdded | Compacted


def events_of(batch: HistoryImported, message: ImportedMessage) -> Iterator[ImportedEvent]:
    """Yields the events that stand for one imported message."""
    text = message.text
    match message.role:
        case "user":
            yield UserMessage(
                id=message.id,
                session_key=batch.session_key,
                agent_id=batch.agent_id,
                reply_to=NOWHERE,
                sender=Sender(id=message.author, name=message.name),
                heading=message.heading,
                text=text,
                from_owner=message.author == "owner",
            )
            if message.images:
                yield NoteAdded(
                    kind="files", text="[Pictures came with this message.]", images=message.images
                )
        case "assistant":
            yield ModelResponded(request=message.id, model=message.author, text=text, calls=message.calls)
        case "tool":
            yield ToolFinished(
                request=message.request,
                provider_id=portable_id(message.request),
                name=message.author,
                outcome=message.outcome,
                text=text,
                images=message.images,
            )
        case "note":
            yield NoteAdded(kind="files", text=text, images=message.images)
        case "summary":
            yield Compacted(text=text)
        case _:
            assert_never(message.role)


def unfold(record: Record) -> Iterator[Record]:
    """Yields a record for each imported message, with its own time and the same sequence. Any other stays as it is."""
    if not isinstance(batch := record.event, HistoryImported):
        yield record
        return
    for message in batch.new:
        for event in events_of(batch, message):
            yield replace(record, time=message.time, event=event)


async def unfolded(records: AsyncIterable[Record]) -> AsyncGenerator[Record]:
    """Applies `unfold` to a stream of records."""
    async for record in records:
        for each in unfold(record):
            yield each


def as_text(batch: HistoryImported) -> str:
    """Returns a batch's new messages as a plain transcript."""

    def line(message: ImportedMessage) -> str:
        who = message.name or (message.author if message.role == "tool" else message.role.capitalize())
        return " ".join([f"{who}:", message.text, *(f"{c.name}({c.arguments})" for c in message.calls)])

    return "\n\n".join(map(line, batch.new))
