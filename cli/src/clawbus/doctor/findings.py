"""The result of a check."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "skipped", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    """One line of the report. `check` and `status` are codes that programs may match."""

    check: str
    status: Status
    message: str


def warnings_or_ok(check: str, warnings: Iterable[str], well: str) -> list[Finding]:
    """Returns a finding for each distinct warning or, if there are none, one that says `well`."""
    return [Finding(check, "warning", each) for each in dict.fromkeys(warnings)] or [
        Finding(check, "ok", well)
    ]
