"""Chooses the model for the next try, or says why none is left."""

from dataclasses import dataclass

from clawbus_common.events.session import ModelFailed, ModelSpec, Settings
from clawbus_common.text.i18n import translate
from clawbus_runner.core.state import Turn

PAUSES_SECONDS = (0.0, 0.5, 2.0)
"""Before the first, second and third try of one model."""
SHORT_WAIT_SECONDS = 5.0
LONGEST_WAIT_SECONDS = 120.0
"""For all of one step's tries."""


@dataclass(frozen=True)
class Attempt:
    model: ModelSpec
    wait_seconds: float


def is_over_budget(turn: Turn) -> bool:
    return any(failure.fault == "budget" for failure in turn.failures)


def next_attempt(settings: Settings, turn: Turn) -> Attempt | None:
    """Returns the model to try next and the pause before it, or None if no try is left.

    Every model gets a first try before any gets a second. A long wait comes only when no other try is left.
    """
    attempts = []
    # An ordinary fallback may have no known price, and would go on spending past the limit.
    models = [model for model in settings.models if model.ref in settings.cheaper or not is_over_budget(turn)]
    for model in sorted(models, key=lambda model: model.ref in turn.cooling):
        failures = [failure for failure in turn.failures if failure.model == model.ref]
        if any(failure.fault != "transient" for failure in failures):
            continue
        tries = sum(not _long_wait(failure) for failure in failures)
        if failures and (wait := _long_wait(failures[-1])):
            if _waited(turn) + wait <= LONGEST_WAIT_SECONDS:
                attempts.append(((wait, tries), Attempt(model, wait)))
        elif tries < len(PAUSES_SECONDS):
            asked_for = (failures[-1].retry_after or 0) if failures else 0
            attempts.append(((0, tries), Attempt(model, max(PAUSES_SECONDS[tries], asked_for))))
    return min(attempts, key=lambda attempt: attempt[0])[1] if attempts else None


def _long_wait(failure: ModelFailed) -> float:
    return asked_for if (asked_for := failure.retry_after or 0) > SHORT_WAIT_SECONDS else 0


def _waited(turn: Turn) -> float:
    """Adds up the long waits so far. A wait counts once its model has been tried again."""
    latest = {failure.model: failure for failure in turn.failures}
    return sum(_long_wait(failure) for failure in turn.failures if failure is not latest[failure.model])


def why_none_answered(turn: Turn) -> str:
    """Words the turn's failures for the user, with each model's latest reason."""
    if is_over_budget(turn):
        return next(failure.reason for failure in reversed(turn.failures) if failure.fault == "budget")
    latest = {failure.model: failure for failure in turn.failures}.values()
    if all(failure.fault == "refusal" for failure in latest):
        heading = translate(turn.message.language, "The model refused to answer.")
    else:
        heading = translate(turn.message.language, "No model could answer.")
    return "\n".join((heading, *(f"{failure.model}: {failure.reason}" for failure in latest)))
