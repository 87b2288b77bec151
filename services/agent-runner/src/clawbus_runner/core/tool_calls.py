"""One step of a turn: requests the tool calls of the model's response, and folds in their results."""

import json
from hashlib import sha256

from clawbus_common.events.session import ModelResponded, ToolCall, ToolFinished, ToolRequested
from clawbus_common.events.steering import TimerSet
from clawbus_runner.core import delegation, history, steering
from clawbus_runner.core.approvals import REFUSALS
from clawbus_runner.core.copying import replace
from clawbus_runner.core.replies import remarks
from clawbus_runner.core.state import State, Turn
from clawbus_runner.core.tool_order import runnable
from clawbus_runner.core.tool_results import finished

MOST_REPEATS = 5


def next_call(
    state: State, turn: Turn, response: ModelResponded
) -> ToolRequested | ToolFinished | TimerSet | None:
    """Returns what the first call that can go on needs, or None while all wait for something."""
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
                return TimerSet(id=approval.timer_id, purpose="approval", due=approval.needed.expires)
        elif approval and approval.verdict in REFUSALS:
            return finished(state, call.id, "skipped", REFUSALS[approval.verdict])
        elif done and not approval and steering.corrections(state, turn):
            return finished(state, call.id, "skipped", "Not run: the user wrote in the meantime.")
        else:
            return ToolRequested(id=call.id, name=call.name)
    return None


def skip_next_call(state: State, turn: Turn) -> ToolFinished | None:
    """Gives an open call of a stopped turn a result, since providers refuse a history in which one has none."""
    done = {result.request for result in turn.results}
    for call in turn.response.calls if turn.response else ():
        if call.id in done:
            continue
        if call.id in state.pending and state.pending[call.id].started_on is not None:
            return finished(
                state, call.id, "skipped", "Stopped by the user while it ran; it may have had effects."
            )
        return finished(state, call.id, "skipped", "Not run: the user moved on.")
    return None


def looping_tool(turn: Turn) -> str | None:
    """Returns the tool that keeps being called in the same way with the same result, if any."""
    return next((key.split()[0] for key, count in turn.repeats.items() if count >= MOST_REPEATS), None)


def after_tool(state: State, turn: Turn, event: ToolFinished) -> State:
    """Adds a result to the history and, after the step's last one, looks for crashes and loops."""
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
    """Counts how often each call has had its result since anything new happened.

    So rerunning the tests between edits is no loop, while A, B, A, B is one.
    """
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
