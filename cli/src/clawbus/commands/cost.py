"""The arguments and output of `clawbus cost`."""

from datetime import datetime
from typing import Annotated

import typer

from clawbus.output import JsonFlag

Day = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d"], help="A day in your time zone, itself included.")
]


def cost(
    since: Day = None,
    until: Day = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's calls.")] = None,
    session: Annotated[str | None, typer.Option(help="Explain this session's last turn.")] = None,
    at: Annotated[
        int | None, typer.Option(metavar="SEQ", help="With --session: the last turn up to here.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """What was spent, by day, agent, model, person and task."""
    from clawbus.host.attach import with_log
    from clawbus.reports.costs import print_costs, print_explanation
    from clawbus_common.contracts.costs import CostRequest

    if session:
        with_log(lambda _, log: print_explanation(log, session, at, as_json=as_json))
        return
    wanted = CostRequest(
        since=since.date() if since else None,
        until=until.date() if until else None,
        agent_id=agent and agent.lower(),
    )
    with_log(lambda _, log: print_costs(log, wanted, as_json=as_json))
