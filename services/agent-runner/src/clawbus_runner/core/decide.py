"""Says which event a session needs next. While the session waits for something, there is none."""

from dataclasses import dataclass

from clawbus_common.events.base import Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import Event
from clawbus_common.events.history import FlushEnded
from clawbus_common.events.session import Settings, ToolFinished, TurnEnded, TurnStarted
from clawbus_common.events.steering import CommandRequested, ReplyRequested, TurnSteered
from clawbus_common.events.work import PostRequested
from clawbus_common.text.i18n import translate
from clawbus_runner.core import compaction, delegation, steering, tokens, tool_calls, waking
from clawbus_runner.core.model_calls import ask_model
from clawbus_runner.core.recovery import MOST_TRIES, crash_notice
from clawbus_runner.core.replies import files, remarks
from clawbus_runner.core.replies.final import answer, end_turn
from clawbus_runner.core.state import State, Turn
from clawbus_runner.core.tool_results import call_of


@dataclass(frozen=True)
class Decision:
    event: Event
    origin: Origin


def decide(state: State) -> Decision | None:
    """Returns the next event. Sending comes first, then commands, delegated work, the turn, and a new turn."""
    # A reply must be on its way before a later one can be, or two runners could swap them.
    if state.command or any(
        isinstance(p.request, TurnEnded | ReplyRequested | PostRequested) for p in state.pending.values()
    ):
        return None
    if state.outbox:
        item, origin = state.outbox[0]
        if isinstance(item, ReplyReady):
            return Decision(ReplyRequested(id=item.id, reply=item), origin)
        return Decision(PostRequested(id=f"post:{item.id}", message=item), origin)
    if not (state.turn and state.turn.stopped) and (command := steering.next_command(state)):
        message_id = command.message.id
        return Decision(CommandRequested(id=f"command:{message_id}", message=message_id), command.origin)
    for work in state.work.values():
        if needed := delegation.next_event(state, work):
            return Decision(needed, work.caller.origin)
    if wait := waking.next_wait(state):
        return Decision(wait[0], wait[1].caller.origin)
    if state.turn:
        event = _continue_turn(state, state.turn)
        if isinstance(event, TurnEnded):
            event = _complete(state, state.turn, event)
        return Decision(event, state.turn.origin) if event else None
    if ready := delegation.ready_reports(state):
        reports = tuple(work.report.message.id for work in ready if work.report)
        return Decision(TurnStarted(id=f"t{state.turns + 1}", messages=reports), ready[0].caller.origin)
    if state.queue:
        return Decision(steering.next_turn(state), state.queue[0].origin)
    # Last, since a person's message may be `/new`, or lead the agent to look at the command itself.
    if exits := waking.ready_exits(state):
        ids = tuple(each.message.id for each in exits)
        return Decision(TurnStarted(id=f"t{state.turns + 1}", messages=ids), exits[0].origin)
    return None


def _complete(state: State, turn: Turn, ended: TurnEnded) -> Event | None:
    """Holds a turn's reply back, or adds what goes with it. Its files may have to be collected first."""
    ended = waking.with_commands(state, delegation.hold_if_unfinished(state, turn, ended))
    return (
        ended if turn.stopped or steering.is_overtaken(state, turn) else files.with_files(state, turn, ended)
    )


def _continue_turn(state: State, turn: Turn) -> Event | None:
    if turn.fatal_error:
        failure, reason = turn.fatal_error
        return end_turn(turn, reason, failure, set_aside=True)
    if remark := remarks.due(turn):
        return remark
    if turn.stopped or steering.is_overtaken(state, turn):
        return tool_calls.skip_next_call(state, turn) or _end_early(state, turn)
    if plan := turn.message.pipeline:
        return None if turn.id in state.pending else delegation.continue_pipeline(state, turn, plan)
    response = turn.response
    if response and len(turn.results) < len(response.calls):
        return tool_calls.next_call(state, turn, response)
    if any(pending.blocks_turn for pending in state.pending.values()):
        return None
    if unrecorded := next((result for result in turn.results if result.unrecorded), None):
        return _end_rerun(state, turn, unrecorded)
    assert state.settings
    if turn.compacting.flushing:
        return FlushEnded() if compaction.is_flush_over(turn) else ask_model(state, turn, state.settings)
    if response and not response.calls:
        return answer(state, turn, response)
    if response and (corrections := steering.corrections(state, turn)):
        return TurnSteered(messages=tuple(queued.message.id for queued in corrections))
    return (
        _end_at_limit(state, turn, state.settings)
        or compaction.next_step(state, turn, state.settings)
        or (compaction.report(state, turn) if turn.message.command == "compact" else None)
        or ask_model(state, turn, state.settings)
    )


def _end_early(state: State, turn: Turn) -> TurnEnded:
    """Ends a turn that was stopped, or overtaken by a later message."""
    language = turn.message.language
    if turn.message.queue_mode is None:
        return end_turn(turn, translate(language, steering.STOPPED), "stopped")
    is_passed_over = not turn.stopped and steering.is_question_passed_over(state, turn)
    return end_turn(turn, translate(language, steering.PASSED_OVER) if is_passed_over else "")


def _end_rerun(state: State, turn: Turn, unrecorded: ToolFinished) -> TurnEnded:
    call = call_of(state, unrecorded.request)
    spelled = f"{call.name} {tokens.shorten(call.arguments, 100)}"
    text = translate(
        turn.message.language,
        "The model made a call that was never recorded, so it was not run: {call}",
        call=spelled,
    )
    return end_turn(turn, text, "refused")


def _end_at_limit(state: State, turn: Turn, settings: Settings) -> TurnEnded | None:
    """Ends a turn that keeps crashing, is in a loop, or has had its steps or its time."""
    language, seconds = turn.message.language, (state.now - turn.began).total_seconds()
    if turn.interrupted_steps >= MOST_TRIES:
        return end_turn(turn, crash_notice(language), "crash", set_aside=True)
    if tool := tool_calls.looping_tool(turn):
        text = translate(
            language,
            "I stopped, because I kept repeating the same {tool} call and got the same result {times} times. "
            "Tell me how to go on.",
            tool=tool,
            times=tool_calls.MOST_REPEATS,
        )
    elif turn.steps >= settings.max_steps:
        text = translate(
            language,
            "I stopped, because I have taken {steps} steps, the limit in agents.defaults.maxSteps. "
            "Tell me how to go on.",
            steps=turn.steps,
        )
    elif turn.steps and settings.turn_seconds and seconds > settings.turn_seconds:
        text = translate(
            language,
            "I stopped, because this has run for longer than agents.defaults.timeoutSeconds. Tell me how to go on.",
        )
    else:
        return None
    return end_turn(turn, text, "limit")
