"""Says how old the prices are by which budgets count."""

from datetime import UTC, date, datetime
from importlib.metadata import version

from clawbus.doctor.findings import Finding
from clawbus_common.text.i18n import tr
from clawbus_runner.public import CATALOGUE_DATES, PRICES_CHECKED

STALE_DAYS = 90


def check_prices(today: date | None = None, release: str | None = None) -> list[Finding]:
    """Warns if the price catalogue of this litellm release is old."""
    today, release = today or datetime.now(UTC).date(), release or version("litellm")
    advice = tr("Upgrade Clawbus, or give your models a `cost` in clawbus.json.")
    # A later release has prices that are at least as new.
    dates = [day for known, day in CATALOGUE_DATES.items() if _numbers(known) <= _numbers(release)]
    if not dates:
        oldest = min(CATALOGUE_DATES.values())
        return [
            Finding(
                "prices",
                "warning",
                tr(
                    "The prices (litellm {release}) are older than {oldest}. {advice}",
                    release=release,
                    oldest=oldest,
                    advice=advice,
                ),
            )
        ]
    days = max((today - max(dates)).days, 0)
    text = tr(
        "The prices are {days} days old: litellm {release}, of {date}, with corrections of {prices_checked}.",
        days=days,
        release=release,
        date=max(dates),
        prices_checked=PRICES_CHECKED,
    )
    if days > STALE_DAYS:
        return [
            Finding(
                "prices",
                "warning",
                tr("{text} Budgets may count wrongly. {advice}", text=text, advice=advice),
            )
        ]
    return [Finding("prices", "ok", text)]


def _numbers(release: str) -> list[int]:
    return [int(part) for part in release.split(".") if part.isdigit()]
