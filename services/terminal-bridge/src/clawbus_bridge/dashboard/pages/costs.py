"""What was spent, by day, agent and model, and how the budgets stand."""

from datetime import date, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query

from clawbus_bridge.dashboard.budgets import BudgetUse, Scope, budget_uses, spent_by
from clawbus_common.contracts.costs import COSTS, DAILY_COSTS, CostReport, CostRequest, DailySpend, Spent
from clawbus_common.contracts.memory import CATCH_UP_SECONDS
from clawbus_common.events.base import Frozen
from clawbus_common.runtime.service import Service


class Costs(Frozen):
    since: date
    until: date
    period: CostReport
    daily: tuple[DailySpend, ...]
    today: Spent | None
    month: Spent | None
    budgets: tuple[BudgetUse, ...]
    """All of them, whichever agent is chosen."""


def routes(service: Service) -> APIRouter:
    router = APIRouter()

    async def report(request: CostRequest) -> CostReport:
        return await COSTS.call(service.log, request, timeout=CATCH_UP_SECONDS)

    @router.get("/report")
    async def costs(days: Annotated[int, Query(ge=1, le=366)] = 30, agent: str | None = None) -> Costs:
        config = service.config.current
        until = datetime.now(config.timezone).date()
        since = until - timedelta(days - 1)
        request = CostRequest(since=since, until=until, agent_id=agent)
        today = await report(CostRequest(since=until, until=until))
        month = await report(CostRequest(since=until.replace(day=1), until=until))
        scope: Scope = "everyone" if agent is None else "agent"
        return Costs(
            since=since,
            until=until,
            period=await report(request),
            daily=(await DAILY_COSTS.call(service.log, request, timeout=CATCH_UP_SECONDS)).rows,
            today=spent_by(today, scope, agent),
            month=spent_by(month, scope, agent),
            budgets=tuple(budget_uses(config, today, month)),
        )

    return router
