"""Finds how long a provider asks us to wait, in whichever header, field or sentence it says so."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

UNITS = {
    "ms": 0.001,
    "mil": 0.001,
    "毫秒": 0.001,
    "s": 1,
    "秒": 1,
    "m": 60,
    "分": 60,
    "h": 3600,
    "小时": 3600,
}
AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|mil|毫秒|s|秒|m|分|h|小时)(?:liseconds?|ec(?:ond)?s?|in(?:ute)?s?|ours?|钟)?(?![a-z])"
DURATION = rf"(?P<delay>(?:{AMOUNT} ?)+)"
IN_THE_BODY = (
    rf'retry_?delay\W+{DURATION}',
    r'(?:retry_?delay\W+seconds|retry.?after(?:_seconds)?)\\?"?: ?\\?"?(?P<delay>\d+(?:\.\d+)?)',
    rf"(?:(?:try again|retry|resets?) (?:in|after)|wait(?: for)?|等待) ?{DURATION}",
    rf"{DURATION}[之以]?后",
    r'x-ratelimit-reset\W+(?P<delay>\d+)',
)  # fmt: skip
SMALLEST_TIMESTAMP = 1e9


def delay_asked_for(headers: Mapping[str, str], body: object, *, limited: bool) -> float | None:
    """Returns the seconds that a provider asks us to wait, if it says.

    The time at which a rate limit resets counts only if the request was `limited`, since every response states it.
    """
    headers = {name.lower(): value for name, value in headers.items()}
    now = _moment(headers.get("date", "")) or datetime.now(UTC)
    for name, scale in (("retry-after-ms", 0.001), ("x-ms-retry-after-ms", 0.001), ("retry-after", 1)):
        if (delay := _seconds(headers.get(name, ""), now)) is not None:
            return delay * scale
    text = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
    for pattern in IN_THE_BODY:
        if found := re.search(pattern, text, re.IGNORECASE):
            return _seconds(found["delay"], now)
    resets = [
        _seconds(value, now)
        for name, value in headers.items()
        if limited and "ratelimit" in name and "reset" in name
        if headers.get(name.replace("reset", "remaining"), "0") == "0"
    ]
    return max((delay for delay in resets if delay is not None), default=None)


def _seconds(text: str, now: datetime) -> float | None:
    """Reads a number of seconds, a timestamp, a date, or a duration such as `6m0s`."""
    with suppress(ValueError):
        number = float(text)
        if number > SMALLEST_TIMESTAMP:
            number = number / (1000 if number > SMALLEST_TIMESTAMP * 1000 else 1) - now.timestamp()
        return max(0.0, number) if math.isfinite(number) else None
    if moment := _moment(text):
        return max(0.0, (moment - now).total_seconds())
    amounts = re.findall(AMOUNT, text.lower())
    return sum(float(amount) * UNITS[unit] for amount, unit in amounts) if amounts else None


def _moment(text: str) -> datetime | None:
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError):
            moment = parse(text)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
