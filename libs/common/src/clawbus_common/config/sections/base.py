"""What all parts of the config have in common."""

import re
from typing import Annotated, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    NonNegativeFloat,
    StringConstraints,
)
from pydantic.alias_generators import to_camel

from clawbus_common.text.i18n import tr


class Section(BaseModel):
    # People write Telegram ids with quotes and without.
    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=to_camel, coerce_numbers_to_str=True
    )


S = TypeVar("S", bound=Section)


def overlaid(base: S, own: S) -> S:
    """Returns `base`, overridden by the keys that were written in `own`."""
    changes = {}
    for name in own.model_fields_set:
        under, over = getattr(base, name), getattr(own, name)
        changes[name] = (
            overlaid(under, over) if isinstance(under, Section) and isinstance(over, Section) else over
        )
    return base.model_copy(update=changes) if changes else base


def _agent_id(value: str) -> str:
    if not (value.isascii() and value.replace("-", "").replace("_", "").isalnum() and len(value) <= 64):
        raise ValueError(
            tr("an agent's id has up to 64 letters, digits, - and _; put other names under `name`")
        )
    return value.lower()


def _http_url(value: str) -> str:
    if not value.startswith(("http://", "https://")):
        raise ValueError(tr("it must start with http:// or https://"))
    return value.rstrip("/")


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(ms|s|m|h|d)", value.strip())
    if not match:
        raise ValueError(tr('write a number and its unit, such as "30s", "5m" or "2h"'))
    return float(match[1]) * {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]]


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(tr("it is not a time zone; write one such as Asia/Shanghai")) from None


TimeZone = Annotated[str, AfterValidator(lambda name: zone_named(name).key)]
Seconds = Annotated[NonNegativeFloat, BeforeValidator(_seconds, json_schema_input_type=float | str)]
Trimmed = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
AgentId = Annotated[Trimmed, AfterValidator(_agent_id)]
HttpUrl = Annotated[Trimmed, AfterValidator(_http_url)]
