"""Appends one session's imported messages to the log, and none of them twice."""

import asyncio
from base64 import b64decode
from collections import deque
from dataclasses import dataclass, field

from clawbus.openclaw_import.transcripts.destinations import Destination
from clawbus.openclaw_import.transcripts.parser import TranscriptLine
from clawbus_common.access.session_keys import split
from clawbus_common.bus.log import LARGEST_INLINE_EVENT, Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.forgetting import SessionForgotten
from clawbus_common.events.imports import HistoryImported, ImportedMessage
from clawbus_common.events.session import Image
from clawbus_common.runtime.images import for_model
from clawbus_common.text.i18n import tr

BATCH_BYTES = LARGEST_INLINE_EVENT * 3 // 4
BYTES_AROUND_A_MESSAGE = 260
# About as much as a window of 200,000 tokens takes. The first turn fits it to the model.
CONTEXT_BYTES = 1_000_000
LEFT_OUT = "[Earlier messages were left out here. A search of past conversations finds them.]"


@dataclass
class AlreadyImported:
    """What the log has of a session already."""

    head: int = 0
    ids: set[str] = field(default_factory=set)
    context: list[str] = field(default_factory=list)
    went_on: bool = False
    forgotten: bool = False

    @classmethod
    async def read(cls, log: Log | None, key: str) -> "AlreadyImported":
        earlier = cls()
        if log:
            async for record in log.read(subjects.session(key)):
                earlier.head = record.seq
                if isinstance(event := record.event, HistoryImported):
                    earlier.ids.update(message.id for message in event.messages)
                    if event.resumes:
                        earlier.context = [message.id for message in event.messages]
                else:
                    earlier.went_on = True
                    earlier.forgotten |= isinstance(event, SessionForgotten)
        return earlier


class SessionWriter:
    """Holds back the newest messages, from which the session goes on. Without a log, it only counts."""

    def __init__(
        self, log: Log | None, place: Destination, earlier: AlreadyImported, problems: list[str]
    ) -> None:
        self.place = place
        self.earlier = earlier
        self.added = 0
        self._log = log
        self._problems = problems
        self._subject = subjects.session(place.key)
        self._context: deque[tuple[int, ImportedMessage]] = deque()
        self._batch: list[ImportedMessage] = []
        self._context_bytes = self._batch_bytes = 0
        self._summary = ""
        self._is_cut = False

    async def add(self, line: TranscriptLine) -> None:
        """Takes the next message, and writes those that no longer fit the context."""
        if self.earlier.forgotten:
            return
        message = await self._with_pictures(line) if line.pictures else line.message
        if message.role == "summary":
            while self._context and self._context[0][0] < line.first_kept:
                await self._retire()
            self._summary, self._is_cut = message.text, self._is_cut and not line.first_kept
        self._context.append((line.row, message))
        self._context_bytes += _size(message)
        while self._context_bytes > CONTEXT_BYTES and len(self._context) > 1:
            self._is_cut = True
            await self._retire()

    async def reset(self) -> None:
        while self._context:
            await self._retire()
        self._summary, self._is_cut = "", False

    async def finish(self, *, resume: bool) -> None:
        """Writes what is held back; with `resume`, as the context to go on from.

        What was said here since an earlier import stays the session's history.
        """
        if not resume or self.earlier.went_on:
            await self.reset()
            await self._flush()
            return
        while self._context and self._context[0][1].role == "tool":
            await self._retire()
        await self._flush()
        messages = [
            message.model_copy(update={"repeated": True}) if message.id in self.earlier.ids else message
            for _, message in self._context
        ]
        if (ids := [message.id for message in messages]) != self.earlier.context:
            summary = "\n\n".join(filter(None, (self._summary, LEFT_OUT if self._is_cut else "")))
            await self._append(messages, resumes=True, summary=summary or None)
            self.earlier.context = ids
        self._context.clear()
        self._context_bytes = 0

    async def _retire(self) -> None:
        _, message = self._context.popleft()
        size = _size(message)
        self._context_bytes -= size
        if message.id not in self.earlier.ids:
            if self._batch_bytes + size > BATCH_BYTES:
                await self._flush()
            self._batch.append(message)
            self._batch_bytes += size

    async def _flush(self) -> None:
        if self._batch:
            await self._append(self._batch)
            self._batch, self._batch_bytes = [], 0

    async def _append(
        self, messages: list[ImportedMessage], *, resumes: bool = False, summary: str | None = None
    ) -> None:
        agent_id, rest = split(self.place.key)
        event = HistoryImported(
            session_key=self.place.key,
            agent_id=agent_id or "",
            parent=self.place.parent,
            messages=tuple(messages),
            resumes=resumes,
            summary=summary,
        )
        if self._log:
            # Search passes over what a hook caused, since that is a stranger's text.
            cause = f"{'hook' if rest.startswith('hook:') else 'import'}:{subjects.token(self.place.key)}"
            origin, time = (
                Origin(cause=cause, audience=self.place.audience),
                messages[-1].time if messages else None,
            )
            record = await self._log.append(self._subject, event, origin, after=self.earlier.head, time=time)
            self.earlier.head = record.seq
        self.earlier.ids.update(message.id for message in messages)
        self.added += sum(
            m.role in ("user", "assistant", "tool") and m.outcome != "unknown" for m in event.new
        )

    async def _with_pictures(self, line: TranscriptLine) -> ImportedMessage:
        images, message = [], line.message
        for picture in line.pictures:
            try:
                data, media_type = await asyncio.to_thread(for_model, b64decode(picture))
            except (ValueError, ClawbusError):
                when = f"{message.time:%Y-%m-%d %H:%M} UTC"
                self._problems.append(
                    tr(
                        "{key}: a picture of {when} cannot be read, and is left out.",
                        key=self.place.key,
                        when=when,
                    )
                )
                continue
            if self._log:
                images.append(
                    Image(blob=await self._log.blobs.put(self._subject, data), media_type=media_type)
                )
        return message.model_copy(update={"images": tuple(images)})


def _size(message: ImportedMessage) -> int:
    texts = (message.text, *(call.arguments for call in message.calls))
    return sum(BYTES_AROUND_A_MESSAGE + len(text.encode(errors="replace")) for text in texts)
