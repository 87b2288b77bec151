"""Makes the event that asks a model something."""

from typing import Any

from clawbus_common.events.request_format import pack
from clawbus_common.events.session import ModelRequested
from clawbus_runner.core.prompt import Draft, digest_of
from clawbus_runner.core.state import State, Turn


def request_for(state: State, turn: Turn, model: str, draft: Draft, **details: Any) -> ModelRequested:
    return ModelRequested(
        id=f"{turn.id}.s{turn.requests + 1}",
        model=model,
        pieces=pack(draft.sources, state.sent),
        tools_seq=draft.tools_seq,
        digest=digest_of(state, model, draft),
        input_tokens=draft.tokens,
        **details,
    )
