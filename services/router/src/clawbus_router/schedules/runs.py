"""Takes a run to its end: the turn, the message to the chat, and how that went.

Each step looks for its own earlier result, so after a crash the broker's redelivery is all the recovery.
"""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cachetools import TTLCache

from clawbus_common.bus.consumer import Delivery
from clawbus_common.bus.log import Conflict
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Origin, Sender
from clawbus_common.events.channel import MessageReceived, ReplyReady, SentFile, TurnOptions
from clawbus_common.events.codec import Record
from clawbus_common.events.delivery import SendConfirmed, SendRefused, SendUnconfirmed
from clawbus_common.events.messages import Aside, ScheduledTask
from clawbus_common.events.schedules import RunEnded, RunOutcome, RunStarted
from clawbus_common.runtime.reply_files import as_delivered
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import within
from clawbus_common.text.i18n import tr
from clawbus_common.text.silence import worth_saying
from clawbus_common.text.untrusted import untrusted
from clawbus_router.routing.headings import local_time
from clawbus_router.schedules import calendar, chats, run_specs
from clawbus_router.schedules.job_store import JobStore, LatestRun
from clawbus_router.schedules.run_specs import RunSpec
from clawbus_router.schedules.tails import Tails

logger = logging.getLogger(__name__)

DELIVERY_TIMEOUT = timedelta(hours=1)
HOOK_NOTICE_EVERY_SECONDS = 3600
LONGEST_REASON = 500
LONGEST_ASIDE = 8000


class RunExecutor:
    """Carries out the runs of jobs, heartbeats and hooks."""

    def __init__(self, service: Service, store: JobStore) -> None:
        self._service = service
        self._log = service.log
        self._store = store
        self._tails = Tails(service.log)
        self._failing_hooks: TTLCache[str, bool] = TTLCache(1000, HOOK_NOTICE_EVERY_SECONDS)

    async def handle_run(self, delivery: Delivery) -> None:
        """Carries out a run that the scheduler or the owner has started."""
        record, run = delivery.record, delivery.record.event
        if not isinstance(run, RunStarted):
            return
        if (await LatestRun.of(self._log, run.job)).seq != record.seq:
            return
        job = (await self._store.jobs(as_of=record.seq)).get(run.job)
        config = self._service.config.current
        spec = None
        if job and not chats.why_paused(config, job):
            spec = run_specs.for_job(config, job, run)
        elif run.heartbeat_of and (agent := config.agents.find(run.heartbeat_of)):
            spec = run_specs.for_heartbeat(config, agent, run)
        if spec:
            ended = await self._carry_out(spec, run, record)
        else:
            ended = RunEnded(run=run, outcome="stopped", reason=tr("It was removed or paused."))
        await self._end(ended, spec, record.origin, after=record.seq)
        # A run that seems late may be early by a wrong clock, so its job is kept, unlisted, to fire again.
        if job and LatestRun(job.id, ended=ended).is_delivered(job) and not calendar.is_late(run):
            await self._store.remove(job.id, record.origin)

    async def handle_hook(self, delivery: Delivery) -> None:
        """Carries out a webhook's call, which is a run of its own."""
        record, call = delivery.record, delivery.record.event
        if not isinstance(call, MessageReceived):
            return
        if await self._log.head(subjects.runs(call.id)):
            return
        config, name = self._service.config.current, call.address.account
        run = RunStarted(job=call.id, due=record.time, at=record.time, failures=name in self._failing_hooks)
        spec = run_specs.for_hook(config, name, hook, call) if (hook := config.hooks.get(name)) else None
        if spec:
            ended = await self._carry_out(spec, run, record)
        else:
            ended = RunEnded(run=run, outcome="stopped", reason=tr("The hook has left the config."))
        if not ended.went_wrong:
            self._failing_hooks.pop(name, None)
        elif not run.failures:
            self._failing_hooks[name] = True
        await self._end(ended, spec, record.origin, after=0)

    async def _end(self, ended: RunEnded, spec: RunSpec | None, origin: Origin, *, after: int) -> None:
        lenders: tuple[str, ...] = ()
        # Why a turn failed may quote its session.
        if spec and spec.session_key and ended.outcome == "failed":
            lenders = (*spec.erased_with, subjects.session(spec.session_key))
        with suppress(Conflict):
            await self._log.append(subjects.runs(ended.run.job), ended, origin, after=after, lenders=lenders)

    async def _carry_out(self, spec: RunSpec, run: RunStarted, start: Record) -> RunEnded:
        kind = spec.occasion.kind if spec.occasion else "reminder"
        with self._service.tracer.span(f"run {kind}", start.origin.trace) as span:
            origin = within(span, start.origin).model_copy(update={"audience": spec.audience})
            ended = await self._attempt(spec, run, origin, start.seq)
            if ended.went_wrong:
                # The reason may quote a message, and `forget` does not reach the log file.
                logger.warning("The run %s ended as %s. See `clawbus events`.", origin.cause, ended.outcome)
                if not run.failures:
                    await self._give_notice(spec, ended, origin, start.seq)
        return ended

    async def _attempt(self, spec: RunSpec, run: RunStarted, origin: Origin, since: int) -> RunEnded:
        text = spec.text
        borrowed: tuple[str, ...] = ()
        files: tuple[SentFile, ...] = ()
        if spec.occasion:
            answer = await self._take_turn(spec, run, origin, since)
            if answer.failure:
                failure: RunOutcome = "stopped" if answer.failure == "stopped" else "failed"
                return RunEnded(run=run, outcome=failure, reason=answer.text[:LONGEST_REASON])
            text, borrowed = text_to_send(answer, spec.most_beside_marker), answer.borrowed
            files = answer.files
        if not ((text or files) and spec.to):
            return RunEnded(run=run, outcome="silent")
        reply = ReplyReady(
            id=f"sent:{origin.cause}",
            to=spec.to,
            in_reply_to=(),
            text=text + spec.postscript,
            session_key=spec.session_key,
            borrowed=borrowed,
            files=files,
        )
        sent = await self._send(spec, reply, run, origin, since)
        assert isinstance(sent.event, ReplyReady)
        problem = await self._why_undelivered(sent.event, sent)
        return RunEnded(
            run=run, outcome="undelivered" if problem else "ok", reason=problem, reply_seq=sent.seq
        )

    async def _take_turn(self, spec: RunSpec, run: RunStarted, origin: Origin, since: int) -> ReplyReady:
        """Puts the run's text into its session, and waits for the turn's answer."""
        assert spec.session_key
        message = ScheduledTask(
            id=origin.cause,
            session_key=spec.session_key,
            agent_id=spec.agent_id,
            reply_to=_answer_address(origin),
            sender=Sender(id=spec.sender.partition(":")[2] if spec.sender else "clawbus"),
            on_behalf_of=spec.sender,
            language=self._service.config.current.language,
            heading=f"{local_time(self._service.config.current, run.at)}, from Clawbus",
            text=spec.text,
            options=TurnOptions(model=spec.model, unattended=True, occasion=spec.occasion),
            reset_before=spec.reset_before,
            parent=spec.parent,
            borrowed=spec.borrowed,
        )
        await self._tails[subjects.session(message.session_key)].append_once(message, origin, since)
        answers = self._tails[subjects.outbound(message.reply_to)]
        answer = (await answers.wait_for(message.id, since, lambda _: True)).event
        assert isinstance(answer, ReplyReady)
        return answer

    async def _send(
        self, spec: RunSpec, reply: ReplyReady, run: RunStarted, origin: Origin, since: int
    ) -> Record:
        """Sends a run's result to its chat, and notes it in that chat's session.

        The session gets it first, so that no answer to it can get there earlier.
        """
        config = self._service.config.current
        target = (
            None
            if chats.is_outsider(config, spec.audience, reply.to)
            else chats.next_turn_in(config, reply.to)
        )
        if target and not (spec.occasion and spec.session_key == target.session_key):
            attached = "".join(f"\n[Sent the file {file.path}]" for file in reply.files)
            source, text = reply.session_key, (reply.text + attached)[:LONGEST_ASIDE]
            # The next turn there has the tools that a hook's own was denied.
            if spec.occasion and spec.occasion.kind == "hook":
                text = untrusted(text, "hook")
            written_in = (subjects.session(source),) if source and source != target.session_key else ()
            aside = Aside(
                id=reply.id,
                session_key=target.session_key,
                agent_id=target.agent_id,
                reply_to=_answer_address(origin),
                sender=Sender(id="clawbus"),
                heading=f"{local_time(config, run.at)}, sent to this chat by Clawbus, not written by the user",
                text=text,
                borrowed=(*written_in, *reply.borrowed),
            )
            theirs = origin.model_copy(update={"audience": target.audience})
            await self._tails[subjects.session(target.session_key)].append_once(aside, theirs, since)
            reply = reply.model_copy(update={"session_key": source or target.session_key})
        outbound = self._tails[subjects.outbound(reply.to)]
        parts = [
            await outbound.append_once(each, origin, since) for each in as_delivered(reply, config.language)
        ]
        return parts[-1]

    async def _why_undelivered(self, reply: ReplyReady, sent: Record) -> str | None:
        """Waits until the channel has sent a reply or given up, and returns the reason if it has not arrived."""
        if reply.to.channel != "telegram":
            return None
        if reply.to.account not in self._service.config.current.channels.telegram.bots:
            return tr("The Telegram account {account!r} is not enabled.", account=reply.to.account)
        deliveries = self._tails[subjects.delivery(reply.to)]
        left = (DELIVERY_TIMEOUT - max(datetime.now(UTC) - sent.time, timedelta())).total_seconds()
        # After a long stop, Telegram still gets a minute to send what was waiting.
        waiting = asyncio.create_task(deliveries.wait_for(reply.id, sent.seq, _ends_sending))
        try:
            if not (await asyncio.wait([waiting], timeout=max(left, 60)))[0]:
                return tr(
                    "Telegram has not taken the message within an hour. It is sent once that is possible."
                )
        finally:
            waiting.cancel()
        outcome = waiting.result().event
        return outcome.reason[:LONGEST_REASON] if isinstance(outcome, SendRefused | SendUnconfirmed) else None

    async def _give_notice(self, spec: RunSpec, ended: RunEnded, origin: Origin, since: int) -> None:
        """Reports a run that went wrong. The owner hears the cause, and anyone else only that their job failed."""
        config = self._service.config.current
        owners = chats.chat_for(config, spec.agent_id)
        told = {owners: ended.reason}
        if ended.outcome == "failed" and spec.to and spec.sender:
            told.setdefault(spec.to, "")
            if spec.audience == OWNER and spec.to.chat == owners.chat:
                told = {spec.to: ended.reason}
        for chat, reason in told.items():
            notice = ReplyReady(
                id=f"notice:{origin.cause}",
                to=chat,
                in_reply_to=(),
                text=tr(spec.notices[ended.outcome], **spec.names, reason=reason).strip(),
                session_key=spec.session_key,
                borrowed=spec.erased_with,
            )
            await self._tails[subjects.outbound(chat)].append_once(notice, origin, since)


def _answer_address(origin: Origin) -> Address:
    """Returns where a run's turn answers. That is not the chat, which so sees neither its tools nor its silence."""
    return Address(channel="run", chat=origin.cause)


def _ends_sending(record: Record) -> bool:
    match event := record.event:
        case SendConfirmed() | SendUnconfirmed():
            is_last_try = isinstance(event, SendConfirmed) or event.part.resend
            return is_last_try and event.part.index + 1 == event.part.count
    return isinstance(event, SendRefused)


def text_to_send(answer: ReplyReady, most_beside_marker: int) -> str:
    """What to send of a turn's answer. A heartbeat's "all is well" also covers a few words from an earlier step."""
    last = answer.without(answer.remarks)
    said, earlier = worth_saying(last, most_beside_marker).strip(), "\n\n".join(answer.remarks)
    if not said and "HEARTBEAT_OK" in last.upper() and len(earlier) <= most_beside_marker:
        return ""
    return "\n\n".join(filter(None, (earlier, said)))
