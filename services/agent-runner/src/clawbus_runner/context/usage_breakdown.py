"""Says what filled the requests of a session's turn, from the log alone."""

from collections import Counter
from dataclasses import dataclass, field

from clawbus_common.events.codec import Record
from clawbus_common.events.forgetting import SessionForgotten
from clawbus_common.events.history import NoteAdded
from clawbus_common.events.session import ModelRequested, ModelResponded, ToolFinished
from clawbus_runner.core.evolve import evolve
from clawbus_runner.core.state import State


@dataclass
class UsageBreakdown:
    """The input tokens of the latest message that led to a model call, by part of the prompt."""

    cause: str | None = None
    message: str = ""
    input_tokens: Counter[str] = field(default_factory=Counter)
    """The provider's count, shared out by our estimate of each part."""
    _state: State = field(default_factory=State)

    def add(self, record: Record) -> None:
        """Takes the session's next event."""
        before, event = State() if isinstance(record.event, SessionForgotten) else self._state, record.event
        self._state = evolve(before, record)
        request = before.pending[event.request].request if isinstance(event, ModelResponded) else None
        if not (isinstance(event, ModelResponded) and isinstance(request, ModelRequested) and before.turn):
            return
        if record.origin.cause != self.cause:
            self.cause, self.message, self.input_tokens = (
                record.origin.cause,
                before.turn.message.text,
                Counter(),
            )
        parts = _parts(before, request)
        scale = (event.usage.input_tokens or parts.total()) / parts.total()
        self.input_tokens.update({name: round(size * scale) for name, size in parts.items() if size})


def _parts(state: State, request: ModelRequested) -> Counter[str]:
    if request.purpose == "summary":
        return Counter({"summaries": max(request.input_tokens, 1)})
    assert state.settings
    size = next(model.prompt_size for model in state.settings.models if model.ref == request.model)
    prompt, parts = state.prompts[size][1], Counter[str]()
    for name, count in prompt.sections:
        parts["workspace files" if name.lower().endswith(".md") else "system prompt"] += count
    parts["tool schemas"] = prompt.tool_tokens
    for entry in state.history:
        is_recall = isinstance(entry.event, NoteAdded) and entry.event.kind == "recall"
        parts[
            "tool results"
            if isinstance(entry.event, ToolFinished)
            else "recalled notes"
            if is_recall
            else "history"
        ] += entry.tokens
    return parts
