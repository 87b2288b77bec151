"""Says what a session needs next. Waiting is the absence of a decision."""

from dataclasses import dataclass

from clawbus_common.events.base import Origin
from clawbus_common.events.channel import Failure, ReplyReady
from clawbus_common.events.codec import Event
from clawbus_common.events.history import FlushEnded, NoteAdded
from clawbus_common.events.session import (
    MessageAccepted,
    ModelResponded,
    Pipeline,
    Settings,
    ToolCall,
    ToolFinished,
    ToolRequested,
    TurnEnded,
    TurnStarted,
)
from clawbus_common.events.steering import CommandRequested, ReplyRequested, TimerSet, TurnSteered
from clawbus_common.events.work import PostRequested
from clawbus_common.text.silence import worth_saying
from clawbus_runner.core import compaction, delegation, history, pipelines, remarks, steering, tokens
from clawbus_runner.core.approvals import REFUSALS
from clawbus_runner.core.asking import request_for
from clawbus_runner.core.fallback import is_over_budget, next_attempt, why_none_answered
from clawbus_runner.core.prompt import build_prompt
from clawbus_runner.core.results import is_blank
from clawbus_runner.core.state import State, Turn
from clawbus_runner.core.tool_order import runnable
from clawbus_runner.core.tool_results import call_of, finished

MOST_TRIES = 3
MOST_REPEATS = 5
MOST_FLUSH_STEPS = 3
NOTHING_TO_ADD = "(Nothing to add.)"
CRASHED = (
    f"I set this message aside: working on it crashed {MOST_TRIES} times. "
    "The gateway's output may say why. You can send your next message."
)
UNRECORDED = "The model made a call that was never recorded, so it was not run: {call}"


@dataclass(frozen=True)
class Decision:
    event: Event
    origin: Origin


def decide(state: State) -> Decision | None:
    # A reply must be on its way before a later one can be, or two runners could swap them.
    if state.command or any(
        isinstance(p.request, TurnEnded | ReplyRequested | PostRequested) for p in state.pending.values()
    ):
        return None
    if state.outbox:
        item, origin = state.outbox[0]
        if isinstance(item, MessageAccepted):
            return Decision(PostRequested(id=f"post:{item.id}", letter=item), origin)
        return Decision(ReplyRequested(id=item.id, reply=item), origin)
    if not (state.turn and state.turn.stopped) and (command := steering.next_command(state)):
        message_id = command.message.id
        return Decision(CommandRequested(id=f"command:{message_id}", message=message_id), command.origin)
    for work in state.work.values():
        if need := delegation.upkeep(state, work):
            return Decision(need, work.caller.origin)
    if state.turn:
        event = _continue_turn(state, state.turn)
        if isinstance(event, TurnEnded):
            event = _minding_work(state, state.turn, event)
        return Decision(event, state.turn.origin) if event else None
    if ready := delegation.ready_reports(state):
        reports = tuple(work.report.message.id for work in ready if work.report)
        return Decision(TurnStarted(id=f"t{state.turns + 1}", messages=reports), ready[0].caller.origin)
    return Decision(steering.next_turn(state), state.queue[0].origin) if state.queue else None


def _minding_work(state: State, turn: Turn, ended: TurnEnded) -> TurnEnded:
    """While delegated work goes on, this answer is not the last. A model that fails now must not end that work."""
    reply = ended.reply
    if not delegation.of_task(state, turn.task) or reply.failure not in (None, "model", "budget"):
        return ended
    is_silent = turn.response is not None and not _said_in(turn.response)
    return ended.model_copy(
        update={"held": turn.message.queue_mode is None or is_silent or bool(reply.failure)}
    )


def _continue_turn(state: State, turn: Turn) -> Event | None:
    if turn.doomed:
        failure, reason = turn.doomed
        return _end(turn, reason, failure, set_aside=True)
    if remark := remarks.due(turn):
        return remark
    if turn.stopped or steering.is_overtaken(state, turn):
        return _wind_up(state, turn)
    if plan := turn.message.pipeline:
        return None if turn.id in state.pending else _continue_pipeline(state, turn, plan)
    response = turn.response
    if response and len(turn.results) < len(response.calls):
        return _next_call(state, turn, response)
    if any(map(turn.owns, state.pending)):
        return None
    if unrecorded := next((result for result in turn.results if result.unrecorded), None):
        return _end(turn, UNRECORDED.format(call=_spelled(call_of(state, unrecorded.request))), "refused")
    assert state.settings
    if turn.compacting.flushing:
        if (
            (response and not response.calls)
            or turn.failures
            or turn.compacting.flush_steps >= MOST_FLUSH_STEPS
        ):
            return FlushEnded()
        return _ask_model(state, turn, state.settings)
    if response and not response.calls:
        return _with_notices(state, turn, _answer(state, turn, response))
    if response and (corrections := steering.corrections(state, turn)):
        return TurnSteered(messages=tuple(waiting.message.id for waiting in corrections))
    return (
        _limit_reached(state, turn, state.settings)
        or compaction.next_step(state, turn, state.settings)
        or (_report_compaction(state, turn) if turn.message.command == "compact" else None)
        or _ask_model(state, turn, state.settings)
    )


def _spelled(call: ToolCall) -> str:
    return f"{call.name} {tokens.shorten(call.arguments, 100)}"


def _continue_pipeline(state: State, turn: Turn, plan: Pipeline) -> Event | None:
    progress = turn.progress
    if progress.failure:
        return _end(turn, progress.failure, "limit")
    if progress.step < len(plan.steps):
        return pipelines.next_step(state, turn, plan)
    note = NoteAdded(
        kind="pipeline",
        text=f"[Clawbus] The pipeline {plan.name} answered that:\n\n{progress.draft}",
        borrowed=progress.sources,
    )
    last = state.history[-1].event
    is_noted = isinstance(last, NoteAdded) and last.kind == note.kind
    return _with_notices(state, turn, _end(turn, progress.draft)) if is_noted else note


def _next_call(state: State, turn: Turn, response: ModelResponded) -> Event | None:
    done = {result.request for result in turn.results}
    for call in runnable(response.calls, done):
        approval = turn.approvals.get(call.id)
        if call.id in state.pending or call.id in turn.held:
            continue
        if work := delegation.for_request(state, call.id):
            if event := delegation.call_result(state, work):
                return event
        elif approval and approval.verdict is None:
            if approval.timer_id not in state.pending:
                return TimerSet(id=approval.timer_id, due=approval.needed.expires)
        elif approval and approval.verdict in REFUSALS:
            return finished(state, call.id, "skipped", REFUSALS[approval.verdict])
        elif done and not approval and steering.corrections(state, turn):
            return finished(state, call.id, "skipped", "Not run: the user wrote in the meantime.")
        else:
            return ToolRequested(id=call.id, name=call.name)
    return None


def _wind_up(state: State, turn: Turn) -> ToolFinished | TurnEnded:
    """Every call gets a result, so the history stays valid. Runners see their requests settled, and let go."""
    done = {result.request for result in turn.results}
    for call in turn.response.calls if turn.response else ():
        if call.id not in done:
            running = call.id in state.pending and state.pending[call.id].started_on is not None
            text = (
                "Stopped by the user while it ran; it may have had effects."
                if running
                else "Not run: the user moved on."
            )
            return finished(state, call.id, "skipped", text)
    if turn.message.queue_mode is None:
        return _end(turn, steering.STOPPED, "stopped")
    is_passed_over = not turn.stopped and steering.is_question_passed_over(state, turn)
    return _end(turn, steering.PASSED_OVER if is_passed_over else "")


def _limit_reached(state: State, turn: Turn, settings: Settings) -> TurnEnded | None:
    if turn.interrupted_steps >= MOST_TRIES:
        return _end(turn, CRASHED, "crash", set_aside=True)
    looping = next((key.split()[0] for key, count in turn.repeats.items() if count >= MOST_REPEATS), None)
    if looping:
        cause = f"I kept repeating the same {looping} call and got the same result {MOST_REPEATS} times"
    elif turn.steps >= settings.max_steps:
        cause = f"I have taken {turn.steps} steps, the limit in agents.defaults.maxSteps"
    elif (
        turn.steps
        and settings.turn_seconds
        and (state.now - turn.began).total_seconds() > settings.turn_seconds
    ):
        cause = "this has run for longer than agents.defaults.timeoutSeconds"
    else:
        return None
    return _end(turn, f"I stopped, because {cause}. Tell me how to go on.", "limit")


def _ask_model(state: State, turn: Turn, settings: Settings) -> Event:
    attempt = next_attempt(settings, turn)
    if attempt is None:
        # While some model has not refused it, the request itself may be fine.
        latest = {failure.model: failure.fault for failure in turn.failures if failure.fault != "unusable"}
        refused = bool(latest) and set(latest.values()) <= {"rejected", "overflow", "refusal"}
        return _end(
            turn, why_none_answered(turn), "budget" if is_over_budget(turn) else "model", set_aside=refused
        )
    model = attempt.model
    return request_for(
        state,
        turn,
        model.ref,
        build_prompt(state, model),
        max_tokens=model.max_tokens,
        wait_seconds=attempt.wait_seconds,
        thinking=settings.thinking,
        purpose="flush" if turn.compacting.flushing else "answer",
    )


def _report_compaction(state: State, turn: Turn) -> TurnEnded:
    if is_over_budget(turn):
        return _end(turn, why_none_answered(turn), "budget")
    if turn.compacting.failures:
        return _end(turn, "The model gave no usable summary, so nothing more was compacted.", "model")
    if not turn.compacting.rounds:
        return _end(turn, "There is nothing to compact, or no model here that can summarise.")
    return _end(turn, f"Compacted. The conversation now takes about {history.size(state.history):,} tokens.")


def _answer(state: State, turn: Turn, response: ModelResponded) -> TurnEnded:
    text, occasion = _said_in(response), turn.message.options.occasion
    # How many words a marker silences is the heartbeat's own setting, so its relay needs the marker.
    if occasion and occasion.kind == "heartbeat" and not is_blank(response):
        text = response.text
    if text := remarks.not_said_yet(turn, text):
        return _end(turn, text + ("\n\n[Cut off at the model's maxTokens.]" if response.cut_short else ""))
    in_group = state.audience and state.audience.kind == "group"
    follows_an_answer = remarks.is_chat(turn.message) and any(each.message.report for each in turn.messages)
    may_be_silent = in_group or occasion or follows_an_answer or turn.said or turn.unsaid
    return _end(turn, "" if may_be_silent else NOTHING_TO_ADD)


def _said_in(response: ModelResponded) -> str:
    return "" if is_blank(response) else worth_saying(response.text)


def _with_notices(state: State, turn: Turn, ended: TurnEnded) -> TurnEnded:
    """Code says what could not be read, since a model may leave that out."""
    notices = [note.notice for note in history.attachment_notes(state.history, turn.number) if note.notice]
    if not notices:
        return ended
    text = "\n\n".join(filter(None, (*notices, ended.reply.text)))
    return ended.model_copy(update={"reply": ended.reply.model_copy(update={"text": text})})


def _end(turn: Turn, text: str, failure: Failure | None = None, *, set_aside: bool = False) -> TurnEnded:
    message = turn.message
    reply = ReplyReady(
        id=f"reply:{turn.messages[-1].message.id}",
        to=message.reply_to,
        in_reply_to=tuple(waiting.message.id for waiting in turn.messages if not waiting.message.report),
        text=text,
        failure=failure,
        session_key=message.session_key,
        model=turn.response.model if turn.response else None,
        usage=turn.usage,
        borrowed=turn.progress.sources,
    )
    return TurnEnded(id=f"{turn.id}.reply", reply=remarks.added_to(reply, turn), set_aside=set_aside)
