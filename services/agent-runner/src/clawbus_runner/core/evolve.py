"""Folds one event into a session's state."""

from typing import TypeGuard, assert_never, get_args

from clawbus_common.events.approval_answers import begins_with_yes
from clawbus_common.events.codec import Event, Record
from clawbus_common.events.exits import ExitAwaited, ExitIgnored
from clawbus_common.events.files import FilesCollected, FilesRequested
from clawbus_common.events.forks import SessionForked
from clawbus_common.events.history import Compacted, FlushEnded, NoteAdded, ResultsPruned
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.messages import (
    Aside,
    Cancellation,
    CommandExit,
    DelegatedTask,
    RerunMessage,
    ScheduledTask,
    UserMessage,
    WorkReport,
)
from clawbus_common.events.request_format import unpack
from clawbus_common.events.session import (
    ContextLoaded,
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
from clawbus_common.events.unions import Request, SessionEvent
from clawbus_common.events.work import PostRequested, StepFinished, WorkBegan
from clawbus_common.text.i18n import translate
from clawbus_runner.core import (
    approvals,
    compaction,
    delegation,
    history,
    model_calls,
    steering,
    tool_calls,
    waking,
    withdrawing,
)
from clawbus_runner.core.copying import replace
from clawbus_runner.core.inherited import client, forks, imports
from clawbus_runner.core.replies import remarks
from clawbus_runner.core.state import Accepted, Pending, State, Turn, Work

FOLD_VERSION = 2
"""Raise it when `State` changes shape, or the same events fold to another state. Older snapshots are then ignored."""

# A channel repeats only what it has not confirmed: on Telegram, at most 100 updates.
REMEMBERED_IDS = 256
REMEMBERED_ASIDES = 10

# `isinstance` would try the members of a union one by one.
SESSION_EVENTS, REQUESTS = frozenset(get_args(SessionEvent)), frozenset(get_args(Request))


def evolve(state: State, record: Record) -> State:
    """Returns the state after one more event. A request stays pending until an event settles it."""
    event = record.event
    state = replace(state, head=record.seq, now=record.time)
    if not _is_of_session(event):
        return state
    if _is_request(event):
        state = replace(state, pending={**state.pending, event.id: Pending(record.seq, event, record.origin)})

    match event:
        case UserMessage() | Cancellation() | DelegatedTask() | ScheduledTask() | RerunMessage():
            if event.id in state.seen:
                return state
            queue = (*state.queue, Accepted(record.seq, record.time, event, record.origin))
            return replace(state, seen=(*state.seen, event.id)[-REMEMBERED_IDS:], queue=queue)
        case Aside():
            if event.id in state.seen_asides:
                return state
            asides = (*state.asides, Accepted(record.seq, record.time, event, record.origin))
            seen = (*state.seen_asides, event.id)[-REMEMBERED_IDS:]
            return replace(state, asides=asides[-REMEMBERED_ASIDES:], seen_asides=seen)
        case CommandExit():
            ended = Accepted(record.seq, record.time, event, record.origin)
            return waking.after_exit(_settle(state, event.request), ended)
        case ExitIgnored():
            return waking.after_ignoring(state, event.request)
        case WorkReport():
            state = waking.after_report(state, event)
            return delegation.after_report(state, Accepted(record.seq, record.time, event, record.origin))
        case SessionForked():
            return forks.after_fork(state, event)
        case HistoryImported():
            return imports.after_import(state, event, record.origin.audience)
        case TurnStarted():
            return _start_turn(waking.before_turn(replace(state, last_start=record.seq), event), event)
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
        case ToolRequested() | TimerSet() | FilesRequested() | ExitAwaited():
            return state
        case FilesCollected():
            return replace(_settle(state, event.request), turn=replace(_turn(state), collected=event))
        case ToolStarted() | RequestRetried():
            return _note_attempt(state, event)
        case ContextLoaded():
            turn = replace(
                _turn(state),
                cooling=event.cooling,
                fatal_error=("refused", event.problem) if event.problem else None,
            )
            return replace(_settle(state, event.request), turn=turn)
        case ModelResponded() | ModelFailed():
            request = state.pending[event.request].request
            assert isinstance(request, ModelRequested)
            return model_calls.after_model(_settle(state, event.request), _turn(state), request, event)
        case ToolFinished():
            state = waking.after_tool(state, _turn(state), event)
            return tool_calls.after_tool(_settle(state, event.request), _turn(state), event)
        case ApprovalNeeded():
            return approvals.after_need(_settle(state, event.request), _turn(state), event)
        case WorkBegan():
            return delegation.after_begin(_settle(state, event.request), _turn(state), event)
        case StepFinished():
            return delegation.after_step(state, _turn(state), event)
        case TimerFired():
            timer = state.pending[event.request].request
            assert isinstance(timer, TimerSet)
            if timer.purpose == "approval":
                return approvals.after_verdict(_settle(state, timer.id), _turn(state), "expired")
            return delegation.after_timer(_settle(state, timer.id), timer)
        case NoteAdded() if event.kind != "flush":
            note = history.entry_for(record.seq, _turn(state).number, event)
            return replace(state, history=history.with_note(state.history, note))
        case NoteAdded() | FlushEnded() | ResultsPruned() | Compacted():
            return compaction.after_change(state, _turn(state), event, borrowed=bool(record.lenders))
        case CommandRequested():
            (command,) = (queued for queued in state.queue if queued.message.id == event.message)
            return replace(state, command=command, queue=tuple(w for w in state.queue if w is not command))
        case CommandAnswered():
            state = waking.after_command(state, event)
            return steering.after_command(_settle(state, event.request), event)
        case RequestAbandoned():
            return _abandon(state, event)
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
    audience = next(queued.origin.audience for queued in state.queue if queued.message.id in event.messages)
    closed = state.history if event.fresh and state.audience == audience else ()
    if state.audience not in (None, audience):
        state = _for_another_audience(state)
    elif event.fresh:
        state = steering.reset(state)
    state = client.adopt(state, event.messages[0])
    turn = Turn(state.turns + 1, state.now, event.messages[0], (), closed=closed)
    state = _take_messages(replace(state, audience=audience, turns=turn.number, turn=turn), event.messages)
    # Whoever wrote "yes, but" may think that the command has run.
    if state.passed_over and begins_with_yes((message := _turn(state).message).text):
        notice = translate(message.language, steering.PASSED_OVER)
        return replace(state, turn=replace(_turn(state), unsaid=(notice,)))
    return state


def _for_another_audience(state: State) -> State:
    """When the config gives a chat to another audience, what was said and begun for the former one stays behind."""
    return replace(steering.reset(state), children={}, ongoing={})


def _resume(state: State, reported: list[Work]) -> State:
    """Starts a turn for the results of delegated work, whose answer goes to whoever asked for that work."""
    caller, reports = reported[0].caller, tuple(work.report for work in reported if work.report)
    if caller.origin.audience != state.audience:
        state = replace(_for_another_audience(state), audience=caller.origin.audience)
    turn = Turn(
        state.turns + 1,
        state.now,
        reported[0].task,
        (caller,),
        reports,
        unsaid=reported[0].unsaid,
        named=reported[0].named,
    )
    said = (history.entry_for(report.seq, turn.number, report.message) for report in reports)
    return replace(
        delegation.consume(state, reported), turns=turn.number, turn=turn, history=(*state.history, *said)
    )


def _take_messages(state: State, ids: tuple[str, ...]) -> State:
    """Moves queued messages into the turn and the history, after any asides."""
    turn = _turn(state)
    taken = tuple(queued for queued in state.queue if queued.message.id in ids)
    asides = (
        history.entry_for(a.seq, turn.number, a.message)
        for a in state.asides
        if a.origin.audience == state.audience
    )
    asked = (
        history.entry_for(q.seq, turn.number, q.message) for q in taken if q.message.command != "compact"
    )
    return replace(
        state,
        asides=(),
        queue=tuple(queued for queued in state.queue if queued.message.id not in ids),
        turn=replace(turn, messages=(*turn.messages, *taken), repeats={}, said=(), may_end_blank=False),
        history=(*state.history, *asides, *asked),
        last_written=taken[-1].time,
    )


def _note_attempt(state: State, event: ToolStarted | RequestRetried) -> State:
    pending = state.pending[event.request]
    if isinstance(event, ToolStarted):
        pending = replace(pending, started_on=event.delivery)
    else:
        pending = replace(pending, tries=pending.tries + 1)
    return replace(state, pending={**state.pending, event.request: pending})


def _abandon(state: State, event: RequestAbandoned) -> State:
    """Refuses the slash command that kept crashing, or else fails the turn."""
    pending, state = state.pending.get(event.request), _settle(state, event.request)
    if pending and isinstance(pending.request, CommandRequested):
        return steering.after_command(
            state, CommandAnswered(request=event.request, text=event.reason, refused=True)
        )
    return replace(state, turn=replace(_turn(state), fatal_error=("crash", event.reason)))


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
        asked = {turn.task, *(queued.message.id for queued in turn.messages)}
        entries = withdrawing.marked(entries, asked, cause)
    state = waking.after_turn(delegation.after_turn(state, turn, event), event)
    return replace(
        state,
        turn=None,
        last_message=delegation.caller_of(turn).message,
        passed_over=not turn.message.queue_mode and steering.is_question_passed_over(state, turn),
        history=entries,
        pending={key: value for key, value in state.pending.items() if not value.blocks_turn},
        unsummarised_turns=state.unsummarised_turns + bool(turn.compacting.failures),
    )
