import pytest

from clawbus_common.events.session import ModelFailed, ModelSpec, Settings
from clawbus_runner.core.fallback import next_attempt
from clawbus_runner.core.state import NEVER, Turn


def tries(**delays):
    """Every try of a step in which each model keeps failing with its delay."""
    models = tuple(ModelSpec(ref=ref, context_window=1000, max_tokens=10) for ref in delays)
    settings, failures, made = Settings(models=models, max_steps=1), (), []
    while attempt := next_attempt(settings, Turn(1, NEVER, "m", (), failures=failures)):
        ref = attempt.model.ref
        made.append((ref, attempt.wait_seconds))
        failures += (
            ModelFailed(request="", model=ref, fault="transient", reason="", retry_after=delays[ref]),
        )
    return made


@pytest.mark.parametrize(
    ("delay", "waits"),
    [
        (None, [0, 0.5, 2]),
        (1, [0, 1, 2]),
        (42, [0, 42, 42]),
        (30, [0, 30, 30, 30, 30]),
        (120, [0, 120]),
        (121, [0]),
    ],
)
def test_a_lone_model_is_waited_for_up_to_two_minutes(delay, waits):
    assert tries(a=delay) == [("a", wait) for wait in waits]


def test_a_long_wait_comes_only_when_no_other_model_is_left():
    assert tries(a=100, b=None) == [("a", 0), ("b", 0), ("b", 0.5), ("b", 2), ("a", 100)]


def test_the_two_minutes_are_for_all_models_together():
    assert tries(a=60, b=50) == [("a", 0), ("b", 0), ("b", 50), ("b", 50)]
