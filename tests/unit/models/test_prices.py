import tomllib
from datetime import date

import pytest

from clawbus.doctor.prices import check_prices
from clawbus_common.config.sections.models import Models
from clawbus_common.events.base import Usage
from clawbus_runner.models.adapter.setup import import_litellm
from clawbus_runner.models.catalogue.price_changes import CATALOGUE_DATES, CHANGES
from clawbus_runner.models.catalogue.prices import price_of
from clawbus_runner.models.catalogue.speech_units import price_of_hearing
from clawbus_runner.speech.formats import seconds_of
from tests.fakes.provider import tone, wav
from tests.support.paths import ROOT

MILLIONS = Usage(input_tokens=2_000_000, cache_read_tokens=1_000_000, output_tokens=1_000_000)


@pytest.fixture(scope="module")
def litellm():
    return import_litellm()


@pytest.mark.parametrize("maker", ["gemini", "google", "vertex_ai", "openrouter/google", "my-relay"])
def test_gemini_flash_costs_twice_as_much_from_2027(litellm, maker):
    before, after = (
        price_of(litellm, Models(), f"{maker}/gemini-3.8-flash", day).of(MILLIONS)
        for day in (date(2026, 12, 31), date(2027, 1, 1))
    )
    assert (before, after) == (pytest.approx((0.825, 3.75)), pytest.approx((1.65, 7.5)))


def test_a_correction_names_only_what_the_catalogue_has(litellm):
    assert [name for change in CHANGES for name in change.names if name not in litellm.model_cost] == []


def test_thinking_and_audio_have_their_own_rates(litellm):
    qwen, usage = price_of(litellm, Models(), "dashscope/qwen-turbo"), Usage(output_tokens=1_000_000)
    assert (qwen.of(usage)[1], qwen.of(usage, thought=True)[1]) == pytest.approx((0.2, 0.5))
    assert qwen.highest_rates(1000)[1] == pytest.approx(0.5e-6)
    hearing = price_of_hearing(litellm.model_cost["azure/gpt-4o-transcribe"])
    assert hearing.of(Usage(input_tokens=1_000_000, output_tokens=1_000_000)) == pytest.approx((6, 10))


def test_a_recording_is_measured_by_its_sound():
    assert seconds_of(wav(tone(12), 16_000)) == pytest.approx(12)
    assert seconds_of(b"no sound") == 0


def test_the_catalogues_dates_are_those_of_the_locked_releases():
    lock = tomllib.loads((ROOT / "uv.lock").read_text())
    locked = {
        each["version"]: each["sdist"]["upload-time"][:10]
        for each in lock["package"]
        if each["name"] == "litellm"
    }
    assert locked == {release: str(day) for release, day in CATALOGUE_DATES.items()}


@pytest.mark.parametrize(
    ("today", "release", "status", "said"),
    [
        (date(2027, 1, 4), "1.115.1", "ok", "10 days old"),
        (date(2027, 1, 4), "1.110.0", "ok", "12 days old"),
        (date(2027, 6, 1), "1.115.1", "warning", "158 days old"),
        (date(2027, 1, 4), "1.108.0", "warning", "older than 2026-12-23"),
    ],
)
def test_doctor_says_how_old_the_prices_are(today, release, status, said):
    (finding,) = check_prices(today, release)
    assert finding.status == status and said in finding.message


def test_the_catalogue_gives_cached_and_tiered_prices_and_never_a_zero(litellm):
    claude = price_of(litellm, Models(), "openrouter/anthropic/claude-sonnet-4.6")
    assert claude.of(Usage(input_tokens=1000, output_tokens=1000, cache_read_tokens=800)) == pytest.approx(
        (0.00084, 0.015)
    )
    assert claude.highest_rates(1000) == pytest.approx((3.75e-6, 15e-6))
    qwen = price_of(litellm, Models(), "dashscope/qwen3-max")
    assert qwen.highest_rates(200_000)[0] > qwen.highest_rates(1000)[0] > 0
    assert price_of(litellm, Models(), "openrouter/nobody/nothing") is None
    zeros = [
        name
        for name, entry in litellm.model_cost.items()
        if entry.get("mode") == "chat"
        and entry.get("input_cost_per_token") == 0 == entry.get("output_cost_per_token")
        and name.startswith("gemini/")
    ]
    assert zeros and all(price_of(litellm, Models(), name) is None for name in zeros)
