"""Converts speech's seconds and characters into tokens, the only unit that the ledger counts."""

import math
from dataclasses import dataclass

from clawbus_common.config.sections.models import Cost
from clawbus_common.events.base import Usage
from clawbus_common.events.session import Json
from clawbus_runner.models.catalogue.prices import MILLION, ConfiguredPrice

TOKENS_HEARD_A_SECOND = 25
TOKENS_WRITTEN_A_SECOND = 8
# Speech is seldom packed more tightly, so a recording of unknown length is not taken for shorter than it is.
LEAST_BYTES_A_SECOND = 2000
TOKENS_SPOKEN_A_SECOND = 25
# Slow Chinese. Other scripts take less.
MOST_SECONDS_A_CHARACTER = 0.4
LONGEST_SPEECH_SECONDS = 1800
# Other routes have a default of their own, or no voice that suits every model.
USUAL_VOICES = {"openai": "alloy", "azure": "alloy", "elevenlabs": "alloy", "gemini": "Kore"}
# It is the quickest to make and to read. Other routes have other names for it, or lack it.
WAV_ROUTES = ("openai", "azure", "groq")


@dataclass(frozen=True)
class Recording:
    """An audio file to be transcribed."""

    name: str
    """The file's name, by whose ending providers tell the format."""
    media_type: str
    data: bytes
    seconds: float | None = None
    language: str | None = None

    @property
    def estimate(self) -> Usage:
        return usage_of(self.seconds or max(len(self.data) / LEAST_BYTES_A_SECOND, 1))


def usage_of(seconds: float) -> Usage:
    """Returns the tokens that stand for transcribing so many seconds."""
    return Usage(
        input_tokens=math.ceil(seconds * TOKENS_HEARD_A_SECOND),
        output_tokens=math.ceil(seconds * TOKENS_WRITTEN_A_SECOND),
    )


def price_of_hearing(known: Json) -> ConfiguredPrice | None:
    """Returns the price of transcription by an entry of litellm's catalogue, or `None` if audio is priced as text."""
    if usd := known.get("input_cost_per_second"):
        return ConfiguredPrice(Cost(input=usd * MILLION / TOKENS_HEARD_A_SECOND))
    if usd := known.get("input_cost_per_audio_token"):
        text = (known.get("output_cost_per_token") or 0) * MILLION
        return ConfiguredPrice(Cost(input=usd * MILLION, output=text))
    return None


def usage_of_speaking(text: str, seconds: float) -> Usage:
    """Returns the tokens that stand for speaking a text. A character is one, as most models charge by it."""
    return Usage(input_tokens=len(text), output_tokens=math.ceil(seconds * TOKENS_SPOKEN_A_SECOND))


def price_of_speaking(known: Json) -> ConfiguredPrice | None:
    """Returns the price of speech by an entry of litellm's catalogue, or `None` if that prices tokens."""
    if usd := known.get("input_cost_per_character"):
        return ConfiguredPrice(Cost(input=usd * MILLION))
    if usd := known.get("output_cost_per_second"):
        text = (known.get("input_cost_per_token") or 0) * MILLION
        return ConfiguredPrice(Cost(input=text, output=usd * MILLION / TOKENS_SPOKEN_A_SECOND))
    return None
