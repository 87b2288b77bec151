"""The Overview page. A part whose service is away is `None`, and the rest is still shown."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from fastapi import APIRouter, Request
from fastapi.responses import Response

from clawbus_bridge.dashboard.budgets import BudgetUse, budget_uses
from clawbus_bridge.dashboard.live import live
from clawbus_common.bus.consumer_lag import queues
from clawbus_common.bus.log import Log
from clawbus_common.config.schema import Config
from clawbus_common.contracts.channels import ChannelHealthRequest, Health, health_of
from clawbus_common.contracts.costs import COSTS, CostRequest, Spent
from clawbus_common.contracts.memory import RECENT_FAILURES, RUNNING_TURNS, FailuresRequest, Nothing
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Frozen
from clawbus_common.events.money import LEDGER, MoneySettled
from clawbus_common.home.paths import Home
from clawbus_common.runtime.alerts import open_alerts
from clawbus_common.runtime.service import Service, is_ready, readiness

T = TypeVar("T")

REFRESH_SECONDS = 3
PATIENCE_SECONDS = 5
RECENT = timedelta(days=7)
MOST_FAILURES = 8


class Spending(Frozen):
    today: Spent
    month: Spent
    budgets: tuple[BudgetUse, ...]


def routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/watch")
    async def watch(request: Request) -> Response:
        async def reports() -> AsyncGenerator[object]:
            while True:
                yield await _report(service.log, service.config.current, service.config.home)
                await asyncio.sleep(REFRESH_SECONDS)

        return live(request, reports())

    return router


async def _report(log: Log, config: Config, home: Home) -> dict[str, object]:
    recent = FailuresRequest(since=datetime.now(UTC) - RECENT, limit=MOST_FAILURES)
    parts: dict[str, Awaitable[object]] = {
        "services": readiness(log),
        "channels": asyncio.gather(*(_channel(log, account) for account in config.channels.telegram.bots)),
        "queues": queues(log),
        "spending": _spending(log, config),
        "running": RUNNING_TURNS.call(log, Nothing(), timeout=PATIENCE_SECONDS),
        "failures": RECENT_FAILURES.call(log, recent, timeout=PATIENCE_SECONDS),
        "answered_at": _last_answer(log),
        "alerts": asyncio.to_thread(open_alerts(home).read),
    }
    return dict(zip(parts, await asyncio.gather(*map(_if_there, parts.values())), strict=True))


async def _if_there(part: Awaitable[T]) -> T | None:
    try:
        return await part
    except ClawbusError:
        return None


async def _last_answer(log: Log) -> int:
    """Returns a sequence up to which failed turns are past: that of the latest call, unless it failed too."""
    last = await log.last(LEDGER)
    has_failed = last and isinstance(last.event, MoneySettled) and last.event.outcome in ("failed", "unknown")
    return last.seq if last and not has_failed else 0


async def _channel(log: Log, account: str) -> dict[str, object]:
    health = await _if_there(
        health_of("telegram", account).call(log, ChannelHealthRequest(), timeout=PATIENCE_SECONDS)
    )
    health = health or Health(state="starting" if await is_ready(log, "channel-telegram") else "stopped")
    return {"account": account, **dict(health)}


async def _spending(log: Log, config: Config) -> Spending:
    date = datetime.now(config.timezone).date()
    today, month = [
        await COSTS.call(log, CostRequest(since=since), timeout=PATIENCE_SECONDS)
        for since in (date, date.replace(day=1))
    ]
    # The Costs page has the rest.
    budgets = tuple(
        each
        for each in budget_uses(config, today, month)
        if each.scope != "audience" and (each.kind != "tokens" or each.used)
    )
    return Spending(today=today.total, month=month.total, budgets=budgets)
