"""Short chaos runs. `python -m benchmarks.chaos` makes the long ones."""

import pytest

from tests.system.chaos.faults import KILL_IN_COMMAND, plan_faults
from tests.system.chaos.run import chaos

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ONE_OF_EACH = [
    KILL_IN_COMMAND,
    ("kill", "broker"),
    ("kill", "router"),
    ("kill", "channel-telegram"),
    ("freeze", "agent-runner"),
    ("cut", "terminal-bridge"),
    ("drop", "provider"),
    ("refuse", "telegram"),
]


async def test_every_promise_holds_on_one_machine(tmp_path):
    faults = plan_faults(len(ONE_OF_EACH), 1, ONE_OF_EACH)
    result = await chaos(tmp_path, turns=42, faults=faults, seed=1)
    assert result.violations == []
    assert all(fault.ended for fault in faults)


async def test_every_promise_holds_on_a_cluster_that_loses_its_leader(each_server, tmp_path):
    faults = plan_faults(3, 2, [("kill", target) for target in ("broker", "router", "agent-runner")])
    result = await chaos(tmp_path, turns=24, faults=faults, seed=3, cluster=True)
    assert result.violations == []
    assert all(fault.ended for fault in faults)


async def test_the_checker_notices_each_missing_guard(tmp_path):
    without = ("tool_claim", "reservation", "queue_order")
    result = await chaos(
        tmp_path, turns=24, faults=plan_faults(1, 1, [KILL_IN_COMMAND]), seed=3, without=without
    )
    assert result.broken >= {"repeat", "budget", "order", "replay"}
