"""The Chat page. It shares the terminal's chat with a session, so what schedules leave there shows here too."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, suppress
from typing import Annotated

from fastapi import APIRouter, Request
from fastapi.responses import Response
from pydantic import BaseModel, StringConstraints

from clawbus_bridge.dashboard.conversation import ChatTranscript, Update
from clawbus_bridge.dashboard.live import live
from clawbus_bridge.openai_api.content import RequestMessage
from clawbus_bridge.openai_api.question import question_in
from clawbus_common.access import session_keys
from clawbus_common.bus.blobs import MissingBlob
from clawbus_common.bus.client import BusMessage
from clawbus_common.bus.log import STORING_SECONDS, Log
from clawbus_common.bus.progress import Progress
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.contracts.memory import all_sessions
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin, Sender
from clawbus_common.events.channel import MessageReceived, TurnOptions
from clawbus_common.events.codec import Record
from clawbus_common.events.messages import InputMessage
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import within
from clawbus_common.text.i18n import LANGUAGES, tr, translate
from clawbus_common.text.slash_commands import COMMANDS

OWN_SESSIONS = "dashboard:"
TITLES_AT_ONCE = 32
TITLE_LENGTH = 60
RECHECK_SECONDS = 3.0


class SendBody(BaseModel):
    key: str
    id: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16,64}$")]
    """The page's own, so that sending again after a lost answer starts no second turn."""
    message: RequestMessage


def routes(service: Service) -> APIRouter:
    router, log = APIRouter(), service.log

    def chat_of(key: str) -> tuple[str, Address]:
        agents = service.config.current.agents
        agent_id, rest = session_keys.split(key)
        session_keys.check_chosen(rest)
        if not (agent := agents.find(agent_id or agents.default.id)):
            raise ClawbusError(agents.unknown(agent_id or ""))
        return agent.id, Address(channel="cli", chat=session_keys.key_for(agent.id, rest))

    @router.get("/about")
    async def about(key: str = "main") -> dict[str, object]:
        agent_id, address = chat_of(key)
        commands = [
            {"name": name} | {language: translate(language, each.description) for language in LANGUAGES}
            for name, each in COMMANDS.items()
        ]
        return {"agent_id": agent_id, "key": address.chat, "commands": commands}

    @router.get("/conversations")
    async def conversations(agent: str) -> list[dict[str, str]]:
        prefix = session_keys.key_for(agent, OWN_SESSIONS)
        keys = [session.key for session in await all_sessions(log, agent) if session.key.startswith(prefix)]
        titles: list[str] = []
        for start in range(0, len(keys), TITLES_AT_ONCE):
            titles += await asyncio.gather(
                *(_title(log, key) for key in keys[start : start + TITLES_AT_ONCE])
            )
        return [{"key": key, "title": title} for key, title in zip(keys, titles, strict=True)]

    @router.get("/watch")
    async def watch(key: str, request: Request) -> Response:
        return live(request, _watch(log, chat_of(key)[1]))

    @router.get("/file")
    async def file(blob: str) -> Response:
        """Gives the bytes of a file that a reply names. No browser may run them as a page of ours."""
        try:
            return Response(await log.blobs.get(blob), media_type="application/octet-stream")
        except MissingBlob:
            raise ClawbusError(tr("Its file has been erased.")) from None

    @router.post("/send")
    async def send(sending: SendBody) -> dict[str, str]:
        agent_id, address = chat_of(sending.key)
        question, inbound = question_in([sending.message], "message"), subjects.inbound(address)
        require_room(service.config, sum(len(upload.data) for upload in question.uploads))
        attachments = [await upload.stored(log.blobs, inbound) for upload in question.uploads]
        message = MessageReceived(
            id=f"web_{sending.id}",
            address=address,
            sender=Sender(id="owner"),
            text=question.text,
            attachments=tuple(attachments),
            agent_id=agent_id,
            session_key=address.chat,
            options=TurnOptions(live=True),
        )
        with service.tracer.span("send message", None) as span:
            await log.append(inbound, message, within(span, Origin(cause=message.id)), key=message.id)
        return {"id": message.id}

    return router


async def _title(log: Log, key: str) -> str:
    """Returns the start of a session's first message."""
    async with aclosing(log.read(subjects.session(key))) as records:
        async for record in records:
            if isinstance(message := record.event, InputMessage):
                text = message.text or ", ".join(attachment.name for attachment in message.attachments)
                return " ".join(text[:TITLE_LENGTH].split())
    return ""


async def _watch(log: Log, address: Address) -> AsyncGenerator[Update | Progress]:
    """Yields the whole conversation, and then its changes and its streamed text."""
    stored = (subjects.inbound(address), subjects.outbound(address), subjects.session(address.chat))
    conversation, seen = ChatTranscript(), 0
    updates: asyncio.Queue[Progress | None] = asyncio.Queue()

    async def hear(message: BusMessage) -> None:
        if message.subject in stored:
            # A subscriber hears of an event just before it is stored. A slow disk gets a second look.
            for delay in (STORING_SECONDS, 10 * STORING_SECONDS):
                asyncio.get_running_loop().call_later(delay, updates.put_nowait, None)
        else:
            updates.put_nowait(Progress.model_validate_json(message.data))

    async with AsyncExitStack() as stack:
        for subject in (*stored, subjects.live(address)):
            await stack.enter_async_context(log.client.subscribed(subject, hear))
        heard: list[Progress | None] = [None]
        while True:
            has_changed = not seen
            if None in heard:
                head = await log.head()
                async for record in _merged(log, stored, seen, head):
                    conversation.add(record)
                    has_changed = True
                seen = head
            # Text that was streamed goes first, or it would follow the reply that it is the draft of.
            later = [updates.get_nowait() for _ in range(updates.qsize())]
            for progress in filter(None, (*heard, *later)):
                yield progress
            if has_changed:
                yield conversation.take_update()
            heard = [None]
            if None not in later:
                with suppress(TimeoutError):
                    async with asyncio.timeout(RECHECK_SECONDS):
                        heard = [await updates.get()]


async def _merged(log: Log, names: tuple[str, ...], after: int, last: int) -> AsyncIterator[Record]:
    """Yields the subjects' events in the log's order. Stopping all at `last` leaves no gap for the next read."""
    async with AsyncExitStack() as stack:
        readers = [await stack.enter_async_context(aclosing(log.read(name, after=after))) for name in names]
        fronts = {reader: record for reader in readers if (record := await anext(reader, None))}
        while fronts:
            reader = min(fronts, key=lambda each: fronts[each].seq)
            if fronts[reader].seq > last:
                return
            yield fronts.pop(reader)
            if record := await anext(reader, None):
                fronts[reader] = record
