"""Folds in what a model or a tool came back with."""

import json
from hashlib import sha256

from clawbus_common.events.session import ModelFailed, ModelRequested, ModelResponded, ToolCall, ToolFinished
from clawbus_common.text.silence import INVISIBLE
from clawbus_runner.core import delegation, history, remarks, tokens
from clawbus_runner.core.copying import replace
from clawbus_runner.core.prompt import room_for
from clawbus_runner.core.state import State, Turn

MOST_OVERFLOWS = 3
LEAST_ROOM = 256


def after_model(
    state: State, turn: Turn, request: ModelRequested, event: ModelResponded | ModelFailed
) -> State:
    state = replace(state, usage=state.usage + event.usage)
    turn = replace(turn, usage=turn.usage + event.usage)
    if isinstance(event, ModelResponded) and request.purpose == "answer":
        event = _failure_if_blank(state, turn, event)
    if request.purpose == "summary" and not (isinstance(event, ModelFailed) and event.fault == "budget"):
        return replace(state, turn=_after_summary(state, turn, request, event))
    if isinstance(event, ModelFailed):
        return replace(state, turn=_after_failure(state, turn, event))

    compacting = turn.compacting
    if request.purpose == "flush":
        turn = replace(turn, compacting=replace(compacting, flush_steps=compacting.flush_steps + 1))
    else:
        turn = replace(turn, steps=turn.steps + 1, compacting=replace(compacting, flushed=False))
        turn = remarks.after_response(turn, event)
    said = () if is_blank(event) else (history.entry_for(state.head, turn.number, event),)
    cooling = tuple(ref for ref in turn.cooling if ref != event.model)
    turn = replace(turn, failures=(), response=event, cooling=cooling)
    return replace(state, turn=turn, history=(*state.history, *said), last_response=state.now)


def is_blank(response: ModelResponded) -> bool:
    return not (response.calls or response.text.translate(INVISIBLE).strip())


def _failure_if_blank(state: State, turn: Turn, event: ModelResponded) -> ModelResponded | ModelFailed:
    """A blank answer is tried again like an outage, unless nothing was left to say."""
    is_waiting = turn.steps > 0 and bool(delegation.of_task(state, turn.task))
    if not is_blank(event) or turn.may_end_blank or is_waiting:
        return event
    cause = "used all of its maxTokens before answering" if event.cut_short else "gave an empty answer"
    return ModelFailed(request=event.request, model=event.model, fault="transient", reason=f"it {cause}.")


def _after_summary(
    state: State, turn: Turn, request: ModelRequested, event: ModelResponded | ModelFailed
) -> Turn:
    compacting = turn.compacting
    covered = history.size(state.history[: history.index_of(state.history, request.first_kept)])
    if isinstance(event, ModelResponded) and 0 < tokens.count(event.text.strip()) < covered:
        return replace(turn, compacting=replace(compacting, summary=(request, event)))
    if isinstance(event, ModelFailed) and event.fault == "overflow":
        compacting = replace(compacting, room=max(covered // 2, LEAST_ROOM))
    return replace(turn, compacting=replace(compacting, failures=compacting.failures + 1))


def _after_failure(state: State, turn: Turn, event: ModelFailed) -> Turn:
    compacting = turn.compacting
    if event.fault == "overflow" and not compacting.flushing and compacting.overflows < MOST_OVERFLOWS:
        assert state.settings
        model = next(model for model in state.settings.models if model.ref == event.model)
        sent = min(history.size(state.history), room_for(state, model))
        if sent > LEAST_ROOM:
            room = max(sent // 2, LEAST_ROOM)
            return replace(
                turn, compacting=replace(compacting, overflows=compacting.overflows + 1, room=room)
            )
    cooling = (*turn.cooling, event.model) if event.fault in ("transient", "unusable") else turn.cooling
    return replace(turn, failures=(*turn.failures, event), cooling=cooling)


def after_tool(state: State, turn: Turn, event: ToolFinished) -> State:
    response = turn.response
    assert response
    state = delegation.kill(state, event.kills)
    if event.reports:
        state = delegation.consume(state, [state.work[event.reports]])
    entry = history.entry_for(state.head, turn.number, event)
    entries = history.with_result(state.history, response, len(turn.results), entry)
    ongoing = {key: line for key, line in (*state.ongoing.items(), *event.began) if key not in event.ended}
    call = next(call for call in response.calls if call.id == event.request)
    turn = remarks.after_result(replace(turn, results=(*turn.results, event)), call, event)
    if len(turn.results) == len(response.calls):
        interrupted = any(result.outcome == "unknown" for result in turn.results)
        turn = replace(
            turn,
            interrupted_steps=turn.interrupted_steps + 1 if interrupted else 0,
            repeats=_count_repeats(turn, response),
            may_end_blank=remarks.has_said_it_all(turn, response, turn.results),
        )
    return replace(state, turn=turn, history=entries, ongoing=ongoing)


def _count_repeats(turn: Turn, response: ModelResponded) -> dict[str, int]:
    """Anything new is progress, so rerunning the tests between edits is no loop, while A, B, A, B is one."""
    results = {result.request: result for result in turn.results}
    step = sorted({_fingerprint(call, results[call.id]) for call in response.calls})
    is_new = any(fingerprint not in turn.repeats for fingerprint in step)
    counts = dict.fromkeys(turn.repeats, 0) if is_new else dict(turn.repeats)
    return counts | {fingerprint: counts.get(fingerprint, 0) + 1 for fingerprint in step}


def _fingerprint(call: ToolCall, result: ToolFinished) -> str:
    seen = json.dumps(
        [json.loads(call.arguments), result.text, [i.blob for i in result.images]], sort_keys=True
    )
    return f"{call.name} {sha256(seen.encode()).hexdigest()[:16]}"
