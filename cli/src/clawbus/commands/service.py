"""`clawbus service`: the services one by one, as compose runs them."""

from typing import Annotated, Literal

import typer

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

app = typer.Typer(help="Run one service by itself, against an outside NATS server.", no_args_is_help=True)

Name = Annotated[
    Literal["router", "agent-runner", "memory", "channel-telegram", "terminal-bridge"], typer.Argument()
]


@app.command()
def run(name: Name) -> None:
    """Run a service in the foreground."""
    from clawbus.host.supervisor import run_service
    from clawbus_common.config.live import LiveConfig
    from clawbus_common.home.paths import Home

    run_service(LiveConfig(Home.from_environment(), pins_owner=name == "router"), name)


@app.command()
def health(name: Name) -> None:
    """Exit with 0 if the service is ready on this host."""
    from clawbus.host.attach import with_log
    from clawbus_common.runtime.service import is_ready

    if not with_log(lambda _, log: is_ready(log, name, here=True)):
        raise ClawbusError(tr("{name} is not ready on this host.", name=name))


@app.command()
def init(
    desktop: Annotated[
        bool, typer.Option(help="Unless terminals.outputDirs is set, allow ~/Desktop.")
    ] = False,
    bus_only: Annotated[bool, typer.Option(help="Leave the home empty, for `clawbus restore`.")] = False,
) -> None:
    """Set up the home, and write run/nats-stack.conf for the stack's NATS server."""
    from clawbus.host.compose import prepare_stack
    from clawbus_common.home.paths import Home

    prepare_stack(Home.from_environment(), desktop=desktop, bus_only=bus_only)
