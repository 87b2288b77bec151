"""`terminals.devices`."""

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
    """Whom it speaks for, if not the owner."""
    agent_id: AgentId | None = None
    """The agent that answers. Unset, the bindings decide."""
    language: Literal["en", "zh"] | None = None
    """What is spoken to it. Unset, `terminals.speech.language` holds."""
    wake_words: tuple[Trimmed, ...] = ("你好小智", "你好小志", "你好喵伴", "小爱同学", "Hi 乐鑫", "Hi ESP")
    """These get a short greeting, with no call to the chat model."""
    idle_seconds: PositiveFloat = 120
    """Hang up after this long with nothing said and no answer due."""
