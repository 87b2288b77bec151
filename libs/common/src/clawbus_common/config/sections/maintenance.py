"""The `backup` and `log` sections."""

import re
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, NonNegativeInt, PositiveInt, model_validator

from clawbus_common.config.sections.base import Section, Trimmed
from clawbus_common.home.disk import LOW_BYTES, MEGABYTE, RESERVE_MB
from clawbus_common.text.i18n import tr

DAY = 86400
UNITS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}


def period_seconds(value: object) -> float:
    """Reads a period such as `90d` as seconds.

    A bare number is refused: one who writes 90 and means days must not lose all but 90 seconds.
    """
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *([smhdwy])", str(value).strip())
    seconds = float(match[1]) * UNITS[match[2]] if match else 0
    if not 1 <= seconds <= 100 * UNITS["y"]:
        raise ValueError(tr('write a time from 1s to 100y with its unit, such as "12h", "90d", "8w" or "1y"'))
    return seconds


def _period(value: str) -> str:
    period_seconds(value)
    return value


def _cron(expression: str) -> str:
    from cronsim import CronSim, CronSimError

    try:
        next(CronSim(expression, datetime.now(UTC)))
    except (CronSimError, StopIteration):
        raise ValueError(tr('write a cron expression that comes due, such as "0 3 * * *"')) from None
    return expression


Period = Annotated[Trimmed, BeforeValidator(str), AfterValidator(_period)]


class Backup(Section):
    folder: Trimmed = "backups"
    """Where scheduled backups go. A relative path starts at the home."""
    every: Period | None = None
    """Back up at this interval, such as "1d". With neither this nor `cron`, nothing is scheduled."""
    cron: Annotated[Trimmed, AfterValidator(_cron)] | None = None
    """Back up at these times in the user's time zone, such as "0 3 * * *"."""
    keep: PositiveInt = 7
    """How many scheduled backups stay. Older ones are deleted once a new one is complete."""

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.every and self.cron:
            raise ValueError(tr("set `every` or `cron`, and not both"))
        return self


class LogKeeping(Section):
    retention: Period | None = None
    """Erase each session that has been idle for this long, such as "90d". By default everything is kept."""
    low_disk_mb: NonNegativeInt = LOW_BYTES // MEGABYTE
    """Warn when the home's disk has fewer megabytes free than this. 0 switches the warning off."""
    reserve_mb: NonNegativeInt = RESERVE_MB
    """Take no new messages while the log's disk has fewer megabytes free than this."""

    @property
    def low_disk_bytes(self) -> int:
        return self.low_disk_mb * MEGABYTE
