"""Says what a fork keeps of its parent: the conversation, and nothing that was still to be done."""

from clawbus_common.events.forks import SessionForked
from clawbus_runner.core import history
from clawbus_runner.core.copying import replace
from clawbus_runner.core.history import History
from clawbus_runner.core.state import State, Turn
from clawbus_runner.core.tool_results import finished

CUT_OFF = (
    "No result: this conversation was forked before the call ended. It may have taken effect in the "
    "original, so check before you repeat it."
)


def after_fork(parent: State, event: SessionForked) -> State:
    """Returns a fork's first state. What is not named here starts empty, so no daily reset ends a new fork."""
    return State(
        head=parent.head,
        now=parent.now,
        audience=parent.audience,
        asides=parent.asides,
        turns=parent.turns,
        resets=parent.resets,
        preferences=parent.preferences,
        settings=parent.settings,
        prompts=parent.prompts,
        history=_closed(parent, parent.turn) if parent.turn else parent.history,
        sent=parent.sent,
        last_response=parent.last_response,
        inherited=frozenset(entry.turn for entry in parent.history),
        rerun=event.rerun,
    )


def _closed(state: State, turn: Turn) -> History:
    """Gives each open call a result. No event carries those, so a request spells out their text."""
    entries, done = state.history, {result.request for result in turn.results}
    if response := turn.response:
        open_calls = (call for call in response.calls if call.id not in done)
        for earlier, call in enumerate(open_calls, len(done)):
            entry = history.entry_for(state.head, turn.number, finished(state, call.id, "unknown", CUT_OFF))
            entries = history.with_result(entries, response, earlier, replace(entry, pruned=CUT_OFF))
    entries = history.before_note(entries, turn.number, "flush")
    return history.set_aside(entries, turn.number) if turn.fatal_error else entries
