"""Pairs a tool's result with the call that asked for it."""

from clawbus_common.events.session import Outcome, ToolCall, ToolFinished
from clawbus_runner.core.state import State


def call_of(state: State, request_id: str) -> ToolCall:
    assert state.turn and state.turn.response
    return next(call for call in state.turn.response.calls if call.id == request_id)


def finished(state: State, request_id: str, outcome: Outcome, text: str) -> ToolFinished:
    """Makes the result event for one of the current response's calls."""
    call = call_of(state, request_id)
    # Some providers refuse a message with no content.
    text = text if text.strip() else "(no output)"
    return ToolFinished(
        request=call.id, provider_id=call.provider_id, name=call.name, outcome=outcome, text=text
    )
