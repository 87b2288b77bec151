"""Says how old the prices are by which budgets count."""

from datetime import UTC, date, datetime
from importlib.metadata import version

from clawbus.doctor.findings import Finding
from clawbus_runner.public import CATALOGUE_DATES, PRICES_CHECKED

STALE_DAYS = 90


def check_prices(today: date | None = None, release: str | None = None) -> list[Finding]:
    today, release = today or datetime.now(UTC).date(), release or version("litellm")
    advice = "Upgrade Clawbus, or give your models a `cost` in clawbus.json."
    # A later release has prices that are at least as new.
    dates = [day for known, day in CATALOGUE_DATES.items() if _numbers(known) <= _numbers(release)]
    if not dates:
        oldest = min(CATALOGUE_DATES.values())
        return [
            Finding("prices", "warning", f"The prices (litellm {release}) are older than {oldest}. {advice}")
        ]
    days = max((today - max(dates)).days, 0)
    text = f"The prices are {days} days old: litellm {release}, of {max(dates)}, with corrections of {PRICES_CHECKED}."
    if days > STALE_DAYS:
        return [Finding("prices", "warning", f"{text} Budgets may count wrongly. {advice}")]
    return [Finding("prices", "ok", text)]


def _numbers(release: str) -> list[int]:
    return [int(part) for part in release.split(".") if part.isdigit()]
