"""The `terminals.devices` section: settings for each voice device."""

import re
from typing import Literal

from pydantic import PositiveFloat

from clawbus_common.config.sections.base import AgentId, Section, Trimmed
from clawbus_common.config.sections.channels import Person
from clawbus_common.text.i18n import tr


def mac_address(value: str) -> str:
    digits = re.sub(r"[:-]", "", value.strip().lower())
    if not re.fullmatch(r"[0-9a-f]{12}", digits):
        raise ValueError(tr("write the device's MAC address, such as 3c:84:27:c8:1a:5e"))
    return bytes.fromhex(digits).hex(":")


class Device(Section):
    person: Person | None = None
    """The person whom the device speaks for. The default is the owner."""
    agent_id: AgentId | None = None
    """The agent that answers. By default the bindings decide."""
    language: Literal["en", "zh"] | None = None
    """The language that is spoken to the device. The default is `terminals.speech.language`."""
    wake_words: tuple[Trimmed, ...] = ("你好小智", "你好小志", "你好喵伴", "小爱同学", "Hi 乐鑫", "Hi ESP")
    """The wake words. Each gets a short greeting, with no call to the chat model."""
    idle_seconds: PositiveFloat = 120
    """Hang up after this many seconds in which nothing is said and no answer is due."""
