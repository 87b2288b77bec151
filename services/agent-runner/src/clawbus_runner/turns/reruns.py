"""Gives a rerun's turn what the recorded one had: its context, and its tools' results."""

from contextlib import aclosing
from itertools import takewhile

from clawbus_common.bus.log import Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.codec import Event
from clawbus_common.events.forks import Original, Rerun
from clawbus_common.events.history import NoteAdded
from clawbus_common.events.messages import (
    InputMessage,
    MessageAccepted,
    RerunMessage,
    as_input,
)
from clawbus_common.events.session import (
    ModelResponded,
    PromptChanged,
    Settings,
    SettingsChanged,
    ToolFinished,
)
from clawbus_common.history.recorded_turns import call_digest
from clawbus_common.text.i18n import tr, translatable
from clawbus_runner.context.turn_context import TurnContext
from clawbus_runner.core.state import State, Turn
from clawbus_runner.core.tool_results import call_of, finished

NOT_RUN = "Not run: this is a rerun, and the call was never recorded."
GONE = translatable("The recorded turn is no longer in the log.")


async def recorded_message(log: Log, turn: Turn) -> InputMessage:
    message = await _event_at(log, _original(turn).message)
    if not isinstance(message, MessageAccepted):
        raise ClawbusError(tr(GONE))
    return as_input(message)


async def recorded_context(context: TurnContext, turn: Turn, rerun: Rerun) -> list[Event]:
    """Returns the recorded turn's settings, prompts and notes.

    Recalled lines stay as they were even with today's workspace, since a search would now find the answer.
    """
    state = context.state
    events = [await _event_at(context.resources.log, seq) for seq in _original(turn).context]
    recorded = next((event.settings for event in events if isinstance(event, SettingsChanged)), None)
    if recorded is None or None in events:
        raise ClawbusError(tr(GONE))
    settings = _settings(context, recorded, rerun.model)
    prompts = {e.size: e for e in events if isinstance(e, PromptChanged) and not rerun.todays_workspace}
    # A model of another size than the recorded ones needs a prompt that was never built.
    if lacking := [model for model in settings.models if model.prompt_size not in prompts]:
        prompts |= {prompt.size: prompt for prompt in await context.prompts(models=lacking)}
    logged = [prompt for _, prompt in state.prompts.values()]
    return [
        *([] if settings == state.settings else [SettingsChanged(settings=settings)]),
        *(prompt for prompt in prompts.values() if prompt not in logged),
        *(event for event in events if isinstance(event, NoteAdded)),
    ]


def _settings(context: TurnContext, settings: Settings, model: str | None) -> Settings:
    if model:
        # With no fallback, or another model's answers would pass for this one's.
        chosen = context.describe(context.config.models_named(model)[0])
        settings = settings.model_copy(update={"models": (chosen,), "cheaper": ()})
    compaction = settings.compaction and settings.compaction.model_copy(update={"flush": False})
    return settings.model_copy(update={"compaction": compaction})


async def recorded_result(log: Log, state: State, turn: Turn, call_id: str) -> ToolFinished:
    seq = _result_seq(state, turn, call_id)
    recorded = await _event_at(log, seq) if seq else None
    if not isinstance(recorded, ToolFinished):
        return finished(state, call_id, "skipped", NOT_RUN).model_copy(update={"unrecorded": True})
    result = finished(state, call_id, recorded.outcome, recorded.text)
    return result.model_copy(update={"images": recorded.images, "borrowed": recorded.borrowed})


def _result_seq(state: State, turn: Turn, call_id: str) -> int | None:
    """Finds a call's recorded result. A repeated call gets its results in order, or else another turn's."""
    assert state.rerun
    original, digest = _original(turn), call_digest(call_of(state, call_id))
    seqs = state.rerun.results.get(digest, ())
    if own := [seq for seq in seqs if original.started < seq < original.ended]:
        steps = (
            e.event for e in state.history if e.turn == turn.number and isinstance(e.event, ModelResponded)
        )
        earlier = takewhile(lambda call: call.id != call_id, (call for step in steps for call in step.calls))
        return own[min(sum(call_digest(call) == digest for call in earlier), len(own) - 1)]
    return max((seq for seq in seqs if seq < original.started), default=min(seqs, default=None))


def _original(turn: Turn) -> Original:
    assert isinstance(turn.message, RerunMessage)
    return turn.message.original


async def _event_at(log: Log, seq: int) -> Event | None:
    """Reads one event. It is never cached, so that text which was erased meanwhile is not copied."""
    async with aclosing(log.read(subjects.EVERYTHING, after=seq - 1)) as records:
        record = await anext(records, None)
    return record.event if record and record.seq == seq else None
