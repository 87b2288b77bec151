"""Folds one event into a session's state."""

from typing import TypeGuard, assert_never, get_args

from clawbus_common.events.approval_answers import begins_with_yes
from clawbus_common.events.codec import Event, Record
from clawbus_common.events.forks import SessionForked
from clawbus_common.events.history import Compacted, FlushEnded, NoteAdded, ResultsPruned
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.request_format import unpack
from clawbus_common.events.session import (
    ContextLoaded,
    MessageAccepted,
    ModelFailed,
    ModelRequested,
    ModelResponded,
    PromptChanged,
    ReplyForwarded,
    RequestAbandoned,
    RequestRetried,
    SettingsChanged,
    ToolFinished,
    ToolRequested,
    ToolStarted,
    TurnEnded,
    TurnStarted,
)
from clawbus_common.events.steering import (
    ApprovalNeeded,
    CommandAnswered,
    CommandRequested,
    ReplyRequested,
    TimerFired,
    TimerSet,
    TurnSteered,
)
from clawbus_common.events.unions import HistoryChange, Request, SessionEvent
from clawbus_common.events.work import PostRequested, StepFinished, WorkBegan
from clawbus_runner.core import (
    approvals,
    client_history,
    delegation,
    forking,
    history,
    importing,
    pipelines,
    remarks,
    results,
    steering,
    withdrawing,
)
from clawbus_runner.core.copying import replace
from clawbus_runner.core.state import Pending, State, Turn, Waiting, Work

# A channel repeats only what it has not confirmed: on Telegram, at most 100 updates.
REMEMBERED_IDS = 256
REMEMBERED_ASIDES = 10

# `isinstance` would try the members of a union one by one.
SESSION_EVENTS, REQUESTS = frozenset(get_args(SessionEvent)), frozenset(get_args(Request))


def evolve(state: State, record: Record) -> State:
    event = record.event
    state = replace(state, head=record.seq, now=record.time)
    if not _is_of_session(event):
        return state
    if _is_request(event):
        state = replace(state, pending={**state.pending, event.id: Pending(record.seq, event, record.origin)})

    match event:
        case MessageAccepted():
            waiting = Waiting(record.seq, record.time, event, record.origin)
            if event.report:
                return delegation.after_report(state, waiting)
            if event.aside:
                return replace(state, asides=(*state.asides, waiting)[-REMEMBERED_ASIDES:])
            if event.id in state.seen:
                return state
            return replace(
                state, seen=(*state.seen, event.id)[-REMEMBERED_IDS:], queue=(*state.queue, waiting)
            )
        case SessionForked():
            return forking.after_fork(state, event)
        case HistoryImported():
            return importing.after_import(state, event, record.origin.audience)
        case TurnStarted():
            return _start_turn(replace(state, last_start=record.seq), event)
        case TurnSteered():
            return _take_messages(state, event.messages)
        case SettingsChanged():
            return replace(state, settings=event.settings)
        case PromptChanged():
            return replace(state, prompts={**state.prompts, event.size: (record.seq, event)})
        case ModelRequested():
            turn = _turn(state)
            turn = replace(turn, requests=turn.requests + 1, response=None, results=(), approvals={})
            return replace(state, turn=turn, sent=unpack(event.pieces, state.sent))
        case ToolRequested() | TimerSet():
            return state
        case ToolStarted() | RequestRetried():
            return _note_attempt(state, event)
        case ContextLoaded():
            doomed = ("refused", event.problem) if event.problem else None
            turn = replace(_turn(state), cooling=event.cooling, doomed=doomed)  # type: ignore[arg-type]
            return replace(_settle(state, event.request), turn=turn)
        case ModelResponded() | ModelFailed():
            request = state.pending[event.request].request
            assert isinstance(request, ModelRequested)
            return results.after_model(_settle(state, event.request), _turn(state), request, event)
        case ToolFinished():
            return results.after_tool(_settle(state, event.request), _turn(state), event)
        case ApprovalNeeded():
            return approvals.after_need(_settle(state, event.request), _turn(state), event)
        case WorkBegan():
            return delegation.after_begin(_settle(state, event.request), _turn(state), event)
        case StepFinished():
            return pipelines.after_step(state, _turn(state), event)
        case TimerFired() if event.request.startswith("work:"):
            return delegation.after_timer(_settle(state, event.request), event.request)
        case TimerFired():
            return approvals.after_verdict(_settle(state, event.request), _turn(state), "expired")
        case NoteAdded() | FlushEnded() | ResultsPruned() | Compacted():
            return _change_history(state, _turn(state), event, borrowed=bool(record.lenders))
        case CommandRequested():
            (command,) = (waiting for waiting in state.queue if waiting.message.id == event.message)
            return replace(state, command=command, queue=tuple(w for w in state.queue if w is not command))
        case CommandAnswered():
            return steering.after_command(_settle(state, event.request), event)
        case RequestAbandoned():
            return _abandon(_settle(state, event.request), event)
        case TurnEnded():
            return _end_turn(state, _turn(state), event)
        case ReplyRequested() if event.reply.remarks and state.turn:
            # A question's remarks come from the outbox. Others are sent only when that is empty.
            return replace(state, outbox=state.outbox[1:], turn=remarks.after_sending(state.turn))
        case ReplyRequested() | PostRequested():
            return replace(state, outbox=state.outbox[1:])
        case ReplyForwarded():
            return _settle(state, event.request)
        case _:
            assert_never(event)


def _is_of_session(event: Event) -> TypeGuard[SessionEvent]:
    return type(event) in SESSION_EVENTS


def _is_request(event: Event) -> TypeGuard[Request]:
    return type(event) in REQUESTS


def _turn(state: State) -> Turn:
    assert state.turn
    return state.turn


def _settle(state: State, request_id: str) -> State:
    return replace(state, pending={key: value for key, value in state.pending.items() if key != request_id})


def _start_turn(state: State, event: TurnStarted) -> State:
    reported = [
        work for work in state.work.values() if work.report and work.report.message.id in event.messages
    ]
    if reported:
        return _resume(state, reported)
    audience = next(
        waiting.origin.audience for waiting in state.queue if waiting.message.id in event.messages
    )
    closed = state.history if event.fresh and state.audience == audience else ()
    # When the config gives a chat to another audience, what was said to the former one stays behind.
    if event.fresh or state.audience not in (None, audience):
        state = steering.afresh(state)
    state = client_history.adopt(state, event.messages[0])
    turn = Turn(state.turns + 1, state.now, event.messages[0], (), closed)
    state = _take_messages(replace(state, audience=audience, turns=turn.number, turn=turn), event.messages)
    # Whoever wrote "yes, but" may think that the command has run.
    if state.passed_over and begins_with_yes(_turn(state).message.text):
        return replace(state, turn=replace(_turn(state), unsaid=(steering.PASSED_OVER,)))
    return state


def _resume(state: State, reported: list[Work]) -> State:
    """A turn for the results of delegated work, whose answer goes to whoever asked for that work."""
    caller, reports = reported[0].caller, [work.report for work in reported if work.report]
    if caller.origin.audience != state.audience:
        state = replace(steering.afresh(state), audience=caller.origin.audience)
    turn = Turn(state.turns + 1, state.now, reported[0].task, (caller, *reports), unsaid=reported[0].unsaid)
    said = (history.entry_for(report.seq, turn.number, report.message) for report in reports)
    return replace(
        delegation.consume(state, reported), turns=turn.number, turn=turn, history=(*state.history, *said)
    )


def _take_messages(state: State, ids: tuple[str, ...]) -> State:
    turn = _turn(state)
    taken = tuple(waiting for waiting in state.queue if waiting.message.id in ids)
    heard = (*(aside for aside in state.asides if aside.origin.audience == state.audience), *taken)
    said = (history.entry_for(w.seq, turn.number, w.message) for w in heard if w.message.command != "compact")
    return replace(
        state,
        asides=(),
        queue=tuple(waiting for waiting in state.queue if waiting.message.id not in ids),
        turn=replace(turn, messages=(*turn.messages, *taken), repeats={}, said=(), may_end_blank=False),
        history=(*state.history, *said),
        last_written=taken[-1].time,
    )


def _note_attempt(state: State, event: ToolStarted | RequestRetried) -> State:
    pending = state.pending[event.request]
    if isinstance(event, ToolStarted):
        pending = replace(pending, started_on=event.delivery)
    else:
        pending = replace(pending, tries=pending.tries + 1)
    return replace(state, pending={**state.pending, event.request: pending})


def _change_history(state: State, turn: Turn, event: HistoryChange, *, borrowed: bool) -> State:
    entries, compacting = state.history, turn.compacting
    match event:
        case NoteAdded():
            entries = history.with_note(entries, history.entry_for(state.head, turn.number, event))
            if event.kind == "flush":
                compacting = replace(compacting, flushing=True, flush_steps=0)
                turn = replace(turn, response=None, results=())
        case FlushEnded():
            entries = history.before_note(entries, turn.number, "flush")
            compacting = replace(compacting, flushing=False, flushed=True)
            turn = replace(turn, response=None, results=(), failures=())
        case ResultsPruned():
            entries = history.pruned(entries, event)
        case Compacted():
            entries = history.compacted(entries, turn.number, state.head, event, borrowed=borrowed)
            if compacting.failures and not compacting.summary:
                state = replace(state, dropped_at=state.head)
            compacting = replace(compacting, summary=None, failures=0, rounds=compacting.rounds + 1)
            state = replace(state, unsummarised_turns=0)
        case _:
            assert_never(event)
    return replace(state, history=entries, turn=replace(turn, compacting=compacting))


def _abandon(state: State, event: RequestAbandoned) -> State:
    if event.request.startswith("command:"):
        return steering.after_command(
            state, CommandAnswered(request=event.request, text=event.reason, refused=True)
        )
    return replace(state, turn=replace(_turn(state), doomed=("crash", event.reason)))


def _why_unfinished(state: State, turn: Turn, event: TurnEnded) -> withdrawing.Cause | None:
    if turn.stopped:
        return "stopped"
    if event.held:
        return None
    if steering.is_overtaken(state, turn):
        return "interrupted"
    return "failed" if event.reply.failure else None


def _end_turn(state: State, turn: Turn, event: TurnEnded) -> State:
    entries = history.before_note(state.history, turn.number, "flush")
    if event.set_aside:
        entries = history.set_aside(entries, turn.number)
    elif cause := _why_unfinished(state, turn, event):
        asked = {turn.task, *(waiting.message.id for waiting in turn.messages if not waiting.message.report)}
        entries = withdrawing.marked(entries, asked, cause)
    works, caller = delegation.of_task(state, turn.task), delegation.caller_of(turn)
    if turn.stopped or (event.reply.failure and not event.held):
        state = delegation.cancel(state, works)
    elif works:
        unsaid = remarks.held_over(turn, event.reply) if event.held else ()
        going_on = {work.id: replace(work, caller=caller, unsaid=unsaid) for work in works}
        state = replace(state, work={**state.work, **going_on})
    return replace(
        state,
        turn=None,
        last_message=caller.message,
        passed_over=not turn.message.queue_mode and steering.is_question_passed_over(state, turn),
        history=entries,
        pending={key: value for key, value in state.pending.items() if key == event.id or not turn.owns(key)},
        unsummarised_turns=state.unsummarised_turns + bool(turn.compacting.failures),
    )
