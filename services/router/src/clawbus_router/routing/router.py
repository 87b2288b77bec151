"""Moves each message from `in.*` to its session, one at a time and in order."""

import logging
from dataclasses import replace
from functools import partial

from cachetools import LRUCache

from clawbus_common.access import own_groups, policy
from clawbus_common.access.bindings import best_binding
from clawbus_common.bus.consumer import Delivery
from clawbus_common.bus.log import Conflict
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Audience, Origin
from clawbus_common.events.channel import MessageReceived, ReplyReady
from clawbus_common.events.codec import Record
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.messages import AnyMessage, Cancellation, UserMessage
from clawbus_common.history.lineage import first_of
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import within
from clawbus_common.text.i18n import tr
from clawbus_common.text.slash_commands import COMMANDS, argument_of, command_in, takes_attachments
from clawbus_router.routing.approvals import route_verdict
from clawbus_router.routing.attachments import copies_for
from clawbus_router.routing.checkpoint import Checkpoint
from clawbus_router.routing.group_context import overheard_aside
from clawbus_router.routing.headings import heading_of
from clawbus_router.routing.queue_limit import QueueLimit
from clawbus_router.routing.resets import reset_before
from clawbus_router.routing.routes import OWNER_CHANNELS, Refusal, Route, route, route_admitted

logger = logging.getLogger(__name__)


class Router:
    """Gives each stored message its session, or tells its sender why it has none."""

    def __init__(self, service: Service, checkpoint: Checkpoint) -> None:
        self._service = service
        self._checkpoint = checkpoint
        self._used: LRUCache[tuple[Address, Audience], dict[str, Route]] = LRUCache(1000)
        """The sessions that each chat has written to since its last `/stop`."""
        self._queues = QueueLimit(service.log)

    async def handle(self, delivery: Delivery) -> None:
        """Routes one event of `in.*`. It may run twice, since a session ignores an id that it has seen."""
        record, message = delivery.record, delivery.record.event
        if not isinstance(message, MessageReceived) or message.address.channel == subjects.HOOK_CHANNEL:
            return
        if await self._checkpoint.is_past(record):
            return
        attributes = {"clawbus.channel": message.address.channel}
        with self._service.tracer.span("route", record.origin.trace, attributes) as span:
            origin = within(span, record.origin)
            config = self._service.config.current
            suspended = own_groups.is_suspended(config, self._service.config.home, message.address)
            outcome = route(config, message, suspended=suspended)
            # Those of a suspended group were said while it was the owner's alone.
            if message.overheard and not suspended:
                await self._add_overheard(record, message, outcome, origin)
            if isinstance(outcome, Route):
                outcome = await route_verdict(self._service.log, record, message, outcome)
            # A message that comes again may be in its session already.
            if isinstance(outcome, Route) and delivery.count == 1:
                outcome = await self._unless_full(message, outcome)
            if isinstance(outcome, Refusal):
                await self._refuse(record, message, outcome, origin)
            else:
                span.set_attribute("gen_ai.agent.id", outcome.agent_id)
                recipients = self._recipients(message, outcome)
                # The owner's work from before a suspension has no other place from which to be stopped.
                is_stop = suspended and command_in(message.text) == "stop"
                if is_stop and isinstance(own := route(config, message), Route):
                    recipients += self._recipients(message, own)
                for to in recipients:
                    await self._accept(record, message, to, origin)
        await self._checkpoint.advance(record)

    async def _add_overheard(
        self, record: Record, message: MessageReceived, to: Route | Refusal, origin: Origin
    ) -> None:
        """Puts the group's earlier lines into its session, for the next turn.

        That holds whatever becomes of the message that brought them, since the channel has let them go.
        """
        config = self._service.config.current
        if isinstance(to, Refusal):
            to = route_admitted(config, message, best_binding(config, message))
        if not (aside := overheard_aside(config, message, to, record.time)):
            return
        head = await self._service.log.head(subjects.session(to.session_key))
        await self._append(aside, origin.model_copy(update={"audience": to.audience}), head)

    async def _unless_full(self, message: MessageReceived, to: Route) -> Route | Refusal:
        config, command = self._service.config.current, command_in(to.text or message.text)
        most = config.messages.queue.max_waiting
        if (
            message.cancels
            or (command and COMMANDS[command].timing == "at_once")
            or await self._queues.has_room_for_one(subjects.session(to.session_key), most)
        ):
            return to
        notice = tr(
            "This message was not taken: {most:,} are waiting here already (messages.queue.maxWaiting). "
            "Send it again later, or send /stop to drop them.",
            most=most,
        )
        return Refusal("a session's queue is full.", notice, to.session_key)

    def _recipients(self, message: MessageReceived, to: Route) -> list[Route]:
        """Returns the sessions that get a message.

        A bare `/stop` also reaches the agents that this chat called by name or keyword. One reply goes out.
        """
        if to.text or message.cancels or command_in(message.text) != "stop":
            return [to]
        used = self._used.pop((message.address, to.audience), {}) | {to.session_key: to}
        return [replace(to, agent_id=each.agent_id, session_key=key) for key, each in used.items()]

    async def _accept(self, record: Record, message: MessageReceived, to: Route, origin: Origin) -> None:
        """Appends a message to its session, with all that the fold needs of the config."""
        log, config = self._service.log, self._service.config.current
        text = "/stop" if message.cancels else to.text or message.text
        command = command_in(text, config.session.reset_triggers)
        pipeline = None if message.cancels else to.pipeline
        if command == "pipeline" and to.from_owner and len(words := text.split(maxsplit=2)) == 3:
            pipeline = words[1] if words[1] in config.pipelines else None
        if not command or pipeline:
            self._used.setdefault((message.address, to.audience), {})[to.session_key] = to
        if message.session_key:
            to = replace(to, session_key=await self._as_imported(to.session_key))
        subject = subjects.session(to.session_key)
        # The owner can name anyone's session, which must not bring the owner's files into it.
        last = await log.last(subject)
        if message.session_key and to.from_owner and last and last.origin.audience:
            to = replace(to, audience=last.origin.audience)
        options = message.options
        if message.chat_kind == "group" and (
            rules := policy.rules_for(config, message.address).system_prompt
        ):
            options = options.model_copy(update={"instructions": rules})
        channel, queue = message.address.channel, config.messages.queue
        make = partial(Cancellation, cancels=message.cancels) if message.cancels else UserMessage
        accepted = make(
            id=message.id,
            session_key=to.session_key,
            agent_id=to.agent_id,
            reply_to=message.address,
            sender=message.sender,
            heading=heading_of(config, message, record.time),
            text=_with_quotation(text, message.quoted, command),
            attachments=await copies_for(subject, message.attachments, log.blobs),
            pipeline=config.plan(pipeline) if pipeline else None,
            options=options,
            from_owner=to.from_owner,
            command=command,
            language=config.language,
            queue_mode=None if channel in OWNER_CHANNELS else queue.by_channel.get(channel, queue.mode),
            reset_before=reset_before(config, message, record.time),
        )
        origin = origin.model_copy(update={"audience": to.audience})
        await self._append(accepted, origin, last.seq if last else 0)

    async def _as_imported(self, key: str) -> str:
        """Returns the key in lower case, if only that spelling names an imported session.

        OpenClaw stored keys in lower case, so the caller `Ann` goes on in the imported session of `ann`.
        """
        log = self._service.log
        if key == key.lower() or await log.head(subjects.session(key)):
            return key
        first = await first_of(log, subjects.session(key.lower()))
        return key.lower() if first and isinstance(first.event, HistoryImported) else key

    async def _append(self, message: AnyMessage, origin: Origin, after: int) -> None:
        log, subject = self._service.log, subjects.session(message.session_key)
        try:
            # Naming the event before this one spares a runner from looking for others in between.
            await log.append(subject, message, origin, after=after)
        except Conflict:
            await log.append(subject, message, origin)

    async def _refuse(
        self, record: Record, message: MessageReceived, refusal: Refusal, origin: Origin
    ) -> None:
        logger.info("Not answered: %s", refusal.reason)
        if refusal.notice:
            reply = ReplyReady(
                id=f"refusal:{message.id}",
                to=message.address,
                in_reply_to=(message.id,),
                text=refusal.notice,
                failure="refused",
                session_key=refusal.session_key,
            )
            await self._service.log.send_reply(reply, origin, since=record.seq)


def _with_quotation(text: str, quoted: str | None, command: str | None) -> str:
    """Joins a message and what it replies to.

    The model reads the question last, but a command has to stay in front, with its name.
    """
    if not quoted or not takes_attachments(command) or (command and not argument_of(text)):
        return text
    return f"{text}\n\n{quoted}" if command else f"{quoted}\n\n{text}"
