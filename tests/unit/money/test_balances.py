"""The ledger's totals, and the limits on them."""

from datetime import date

import pytest

from clawbus_common.config.sections.budget import Budget
from clawbus_common.events.money import Charge, MoneySettled
from clawbus_runner.money.balances import Balances


def test_a_clock_that_is_a_year_ahead_for_a_moment_loses_no_total():
    balances, names = Balances(), dict.fromkeys(("call", "agent_id", "cause", "model", "purpose"), "x")
    for seq, day in enumerate([*(date(2026, 1, n) for n in range(1, 21)), date(2027, 1, 20)]):
        charge = Charge(audience="owner", day=day, usd=1, **names)
        balances.add(seq, MoneySettled(charge=charge, outcome="reported"))
    spent = balances.totals().spent
    assert (spent["day 2026-01-20 all"], spent["month 2026-01 all"]) == (1, 20)
    assert "day 2026-01-01 all" not in spent


@pytest.mark.parametrize(
    ("written", "limits"),
    [
        ({}, (5, None, 2_500_000)),
        ({"dailyUsd": None, "monthlyUsd": 100, "dailyTokens": 0}, (None, 50, 0)),
        ({"others": {"dailyUsd": None, "monthlyUsd": 3}}, (None, 3, 2_500_000)),
    ],
)
def test_each_limit_that_is_not_written_for_others_is_half_of_the_homes(written, limits):
    others = Budget.model_validate(written).of_others
    assert (others.daily_usd, others.monthly_usd, others.daily_tokens) == limits
