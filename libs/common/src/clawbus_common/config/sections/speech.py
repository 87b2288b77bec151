"""The `terminals.speech` section: the models that transcribe and speak."""

import re
from typing import Annotated

from pydantic import AfterValidator

from clawbus_common.config.sections.base import Section, Trimmed
from clawbus_common.text.i18n import tr


def language_code(tag: str) -> str | None:
    """Returns the language of a tag, without its region. Speech models know `zh`, and not `zh-CN`."""
    match = re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", tag.lower())
    return match[1] if match else None


def _language(tag: str) -> str:
    if not (code := language_code(tag)):
        raise ValueError(tr('write a language code, such as "zh" or "en"'))
    return code


class Speech(Section):
    stt: Trimmed | None = None
    """The model that transcribes, as `provider/id`."""
    tts: Trimmed | None = None
    """The model that speaks, as `provider/id`."""
    voice: Trimmed | None = None
    """The voice to speak with, among those of the `tts` model."""
    language: Annotated[Trimmed, AfterValidator(_language)] | None = None
    """The language that people speak, such as "zh". Without it, the model that transcribes guesses."""
