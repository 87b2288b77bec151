"""What a check says."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "skipped", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    message: str


def warnings_or_ok(check: str, warnings: Iterable[str], well: str) -> list[Finding]:
    return [Finding(check, "warning", each) for each in dict.fromkeys(warnings)] or [
        Finding(check, "ok", well)
    ]
