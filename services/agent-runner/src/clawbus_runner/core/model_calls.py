"""One step of a turn: asks a model, and folds in its response or its failure."""

from clawbus_common.events.session import ModelFailed, ModelRequested, ModelResponded, Settings, TurnEnded
from clawbus_common.text.i18n import translate
from clawbus_runner.core import compaction, delegation, history
from clawbus_runner.core.copying import replace
from clawbus_runner.core.fallback import is_over_budget, next_attempt, why_none_answered
from clawbus_runner.core.prompt import build_prompt, request_for
from clawbus_runner.core.replies import files, remarks
from clawbus_runner.core.replies.final import end_turn, is_blank
from clawbus_runner.core.state import State, Turn


def ask_model(state: State, turn: Turn, settings: Settings) -> ModelRequested | TurnEnded:
    """Requests the next model that may be tried, or ends the turn if none is left."""
    attempt = next_attempt(settings, turn)
    if attempt is None:
        # While some model has not refused it, the request itself may be fine.
        latest = {failure.model: failure.fault for failure in turn.failures if failure.fault != "unusable"}
        refused = bool(latest) and set(latest.values()) <= {"rejected", "overflow", "refusal"}
        return end_turn(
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


def after_model(
    state: State, turn: Turn, request: ModelRequested, event: ModelResponded | ModelFailed
) -> State:
    """Counts the call's usage, and adds a response to the history."""
    state = replace(state, usage=state.usage + event.usage)
    turn = replace(turn, usage=turn.usage + event.usage)
    if isinstance(event, ModelResponded) and request.purpose == "answer":
        event = _failure_if_blank(state, turn, event)
    if request.purpose == "summary" and not (isinstance(event, ModelFailed) and event.fault == "budget"):
        return replace(state, turn=compaction.after_summary(state, turn, request, event))
    if isinstance(event, ModelFailed):
        return replace(state, turn=_after_failure(state, turn, event))

    compacting = turn.compacting
    if request.purpose == "flush":
        turn = replace(turn, compacting=replace(compacting, flush_steps=compacting.flush_steps + 1))
    else:
        turn = replace(turn, steps=turn.steps + 1, compacting=replace(compacting, flushed=False))
        turn = files.after_response(remarks.after_response(turn, event), event)
    said = () if is_blank(event) else (history.entry_for(state.head, turn.number, event),)
    cooling = tuple(ref for ref in turn.cooling if ref != event.model)
    turn = replace(turn, failures=(), response=event, cooling=cooling)
    return replace(state, turn=turn, history=(*state.history, *said), last_response=state.now)


def _failure_if_blank(state: State, turn: Turn, event: ModelResponded) -> ModelResponded | ModelFailed:
    """Turns a blank answer into a failure that is tried again, unless nothing was left to say."""
    is_waiting = turn.steps > 0 and bool(delegation.of_task(state, turn.task))
    if not is_blank(event) or turn.may_end_blank or is_waiting:
        return event
    if event.cut_short:
        reason = translate(turn.message.language, "it used all of its maxTokens before answering.")
    else:
        reason = translate(turn.message.language, "it gave an empty answer.")
    return ModelFailed(request=event.request, model=event.model, fault="transient", reason=reason)


def _after_failure(state: State, turn: Turn, event: ModelFailed) -> Turn:
    if event.fault == "overflow" and (with_less_room := compaction.after_overflow(state, turn, event)):
        return with_less_room
    cooling = (*turn.cooling, event.model) if event.fault in ("transient", "unusable") else turn.cooling
    return replace(turn, failures=(*turn.failures, event), cooling=cooling)
