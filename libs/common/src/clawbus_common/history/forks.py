"""Forks a session, and runs its recorded turns again in a fork."""

import secrets
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import Any

from clawbus_common.access import session_keys
from clawbus_common.bus.log import Conflict, Log
from clawbus_common.contracts.memory import ForgetSessionRequest, forget_session
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Audience, Origin
from clawbus_common.events.forgetting import SessionForgotten
from clawbus_common.events.forks import RERUN_CHANNEL, Original, Rerun, SessionForked
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.messages import (
    Aside,
    MessageAccepted,
    RerunMessage,
    as_input,
)
from clawbus_common.events.session import ReplyForwarded, TurnStarted
from clawbus_common.history.comparison import Comparison, compare
from clawbus_common.history.lineage import history_of
from clawbus_common.history.recorded_turns import ReceivedMessage, RecordedTurn, RecordedTurns
from clawbus_common.runtime.service import is_ready
from clawbus_common.text.i18n import tr

__all__ = ["Comparison", "comparison_of", "fork", "rerun"]

FIRST_EVENTS = (MessageAccepted, SessionForked, HistoryImported)
RECHECK_SECONDS = 1
LONGEST_MODEL_NAME = 200
END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)


async def fork(log: Log, key: str, at: int | None) -> str:
    """Starts a new session that goes on from the last of this one's events up to `at`, and returns its key."""
    head = await log.head()
    first = cut = audience = None
    has_turns = False
    async with aclosing(history_of(log, subjects.session(key))) as records:
        async for record in records:
            if isinstance(record.event, SessionForgotten):
                first, cut, audience, has_turns = None, None, None, False
            elif first or isinstance(record.event, FIRST_EVENTS):
                first = first or record
                if at is not None and record.seq > at:
                    break
                cut = record
                # The history is that of the latest turn's audience, whoever has written since.
                if isinstance(record.event, TurnStarted) or not has_turns:
                    audience = record.origin.audience or audience
                has_turns = has_turns or isinstance(record.event, TurnStarted)
    if first is None:
        raise _unknown(key)
    if cut is None or (at is not None and at > head):
        raise ClawbusError(
            tr(
                "There is no event {at} to fork at: this session's events go from {first} to "
                "{last}. `clawbus events --session {key}` lists them.",
                at=at,
                first=first.seq,
                last=await log.head(subjects.session(key)),
                key=key,
            )
        )
    return await _begin(log, key, cut.seq, audience, None, head)


async def rerun(log: Log, key: str, *, model: str | None, todays_workspace: bool) -> Comparison:
    """Sends one turn at a time, so a caller who goes away pays for no further one."""
    if model is not None and not 0 < len(model.strip()) <= LONGEST_MODEL_NAME:
        raise ClawbusError(tr("Name the model as provider/id, or by an alias."))
    head, recorded = await log.head(), await _recorded(log, key)
    wanted = [turn for turn in recorded.turns if turn.can_rerun]
    if not wanted:
        raise ClawbusError(
            tr("The session {key!r} has no finished turn in which a model was asked.", key=key)
        )
    if not await is_ready(log, "agent-runner"):
        raise ClawbusError(
            tr("No agent runner is up, and a rerun needs one. `clawbus gateway status` says more.")
        )
    results = {digest: tuple(seqs) for digest, seqs in recorded.results.items()}
    how = Rerun(model=model, todays_workspace=todays_workspace, results=results)
    run = _Run(log, await _begin(log, key, 0, wanted[0].started.origin.audience, how, head))
    pairs = []
    for turn in recorded.turns:
        if again := await run.take(turn):
            pairs.append((turn, again))
            if _why_stopped(again):
                break
    return await _comparison(log, run.key, key, how, pairs, len(wanted))


async def comparison_of(log: Log, key: str) -> Comparison:
    """Returns the comparison of an earlier rerun, as far as it came."""
    async with aclosing(log.read(subjects.session(key))) as records:
        first = await anext(records, None)
    if not (first and isinstance(forked := first.event, SessionForked) and forked.rerun):
        raise ClawbusError(tr("The session {key!r} is not a rerun.", key=key[:200]))
    recorded = (await _recorded(log, forked.parent)).turns
    before = {t.started.seq: t for t in recorded if t.can_rerun and t.end and t.end[0].seq < first.seq}
    pairs = [
        (before[message.original.started], turn)
        for turn in (await _recorded(log, key)).turns
        if turn.end
        and turn.messages
        and isinstance(message := turn.messages[0][1], RerunMessage)
        and message.original.started in before
    ]
    if not pairs:
        raise ClawbusError(tr("No turn of this rerun has ended."))
    return await _comparison(log, key, forked.parent, forked.rerun, pairs, len(before))


async def _comparison(
    log: Log, key: str, parent: str, how: Rerun, pairs: list[tuple[RecordedTurn, RecordedTurn]], wanted: int
) -> Comparison:
    return Comparison(
        key=key,
        parent=parent,
        model=how.model,
        todays_workspace=how.todays_workspace,
        turns=await compare(log, pairs),
        recorded_turns=wanted,
        stopped=_why_stopped(pairs[-1][1]),
    )


def _why_stopped(turn: RecordedTurn) -> str | None:
    """Returns why a rerun must stop after this turn, if it must.

    A limit on steps ends only that turn. The other failures would spoil those that follow.
    """
    assert turn.end
    reply = turn.end[1].reply
    return None if reply.failure in (None, "limit") else reply.text or reply.failure


def _unknown(key: str) -> ClawbusError:
    return ClawbusError(
        tr("There is no session {key!r}. `clawbus sessions list` shows the keys.", key=key[:200])
    )


async def _recorded(log: Log, key: str) -> RecordedTurns:
    recorded, exists = RecordedTurns(), False
    async for record in history_of(log, subjects.session(key)):
        if isinstance(record.event, SessionForgotten):
            recorded, exists = RecordedTurns(), False
        exists = exists or isinstance(record.event, FIRST_EVENTS)
        recorded.add(record)
    if not exists:
        raise _unknown(key)
    return recorded


async def _begin(
    log: Log, parent: str, at: int, audience: Audience | None, how: Rerun | None, read_at: int
) -> str:
    agent_id = session_keys.split(parent)[0] or ""
    key = session_keys.fork_key(agent_id, "rerun" if how else "fork", secrets.token_hex(6))
    origin = Origin(cause=session_keys.split(key)[1], audience=audience)
    event = SessionForked(session_key=key, agent_id=agent_id, parent=parent, at=at, rerun=how)
    await log.append(subjects.session(key), event, origin, after=0)
    # An erasure that began meanwhile may have looked for forks already.
    since = [record.event async for record in log.read(subjects.session(parent), after=read_at)]
    if any(isinstance(each, SessionForgotten) for each in since):
        await forget_session(log, ForgetSessionRequest(key=key))
        raise _unknown(parent)
    return key


class _Run:
    """Writes the recorded messages into the fork. The runners do the rest, as for any session."""

    def __init__(self, log: Log, key: str) -> None:
        self.key = key
        self._log = log
        self._subject = subjects.session(key)
        self._name = session_keys.split(key)[1]
        self._turns = RecordedTurns()
        self._read_to = 0
        self._asides: list[list[ReceivedMessage]] = []
        self._starts_afresh = False

    async def take(self, turn: RecordedTurn) -> RecordedTurn | None:
        """Runs a recorded turn again, and returns how it went. One that cannot run again only joins the history."""
        if turn.fresh:
            self._starts_afresh, self._asides = True, []
        self._asides += ([aside] for aside in turn.asides)
        if not (turn.can_rerun and turn.end):
            self._asides += filter(None, [_as_told(turn)])
            return None
        while self._asides:
            await self._send(self._asides.pop(0), Aside)
        original = Original(
            message=turn.messages[0][0].seq,
            started=turn.started.seq,
            ended=turn.end[0].seq,
            context=tuple(sorted(turn.context.values())),
        )
        asked = as_input(turn.messages[0][1])
        sent = await self._send(
            turn.messages,
            RerunMessage,
            original=original,
            options=asked.options.model_copy(update={"live": False}),
            command=asked.command,
            language=asked.language,
            reset_before=END_OF_TIME if self._starts_afresh else None,
        )
        self._starts_afresh = False
        return await self._ended(sent)

    async def _send(
        self, heard: list[ReceivedMessage], kind: type[Aside | RerunMessage], **details: Any
    ) -> str:
        """Appends messages as one, and returns its id. It has no chat, so nothing of it leads to the original's."""
        (record, first), later = heard[0], [message for _, message in heard[1:]]
        message = kind(
            id=f"{self._name}:{record.seq}",
            session_key=self.key,
            agent_id=first.agent_id,
            reply_to=Address(channel=RERUN_CHANNEL, chat=self._name),
            sender=first.sender,
            heading=first.heading,
            text="\n\n".join([first.text, *(f"[{each.heading}] {each.text}" for each in later)]),
            borrowed=tuple(dict.fromkeys(lender for _, each in heard for lender in each.borrowed)),
            **details,
        )
        origin = Origin(cause=message.id, trigger="rerun", audience=record.origin.audience)
        while True:
            # Conditionally, or it could begin a new session in a fork that has just been forgotten.
            await self._catch_up()
            with suppress(Conflict):
                await self._log.append(self._subject, message, origin, after=self._read_to)
                return message.id

    async def _ended(self, message_id: str) -> RecordedTurn:
        async with aclosing(self._log.changes(self._subject, RECHECK_SECONDS)) as changes:
            async for _ in changes:
                if turn := await self._catch_up(message_id):
                    return turn
        raise AssertionError("The changes of a subject have no end.")

    async def _catch_up(self, message_id: str | None = None) -> RecordedTurn | None:
        """Reads on, as far as the end of this message's turn."""
        async with aclosing(self._log.read(self._subject, after=self._read_to)) as records:
            async for record in records:
                if isinstance(record.event, SessionForgotten):
                    raise ClawbusError(tr("The session was forgotten while it was being rerun."))
                self._read_to = record.seq
                self._turns.add(record)
                if isinstance(record.event, ReplyForwarded) and self._turns.turns:
                    turn = self._turns.turns[-1]
                    if turn.end and message_id in turn.end[1].reply.in_reply_to:
                        return turn
        return None


def _as_told(turn: RecordedTurn) -> list[ReceivedMessage]:
    """Returns what a turn left in the conversation: its messages, and its answer if it has one."""
    said = [heard for heard in turn.messages if as_input(heard[1]).command != "compact"]
    if not (said and turn.end):
        return said
    record, ended = turn.end
    if ended.reply.text and not ended.reply.failure:
        answer = {"heading": "Answered", "text": ended.reply.text, "borrowed": ended.reply.borrowed}
        said.append((record, said[0][1].model_copy(update=answer)))
    return [] if ended.set_aside else said
