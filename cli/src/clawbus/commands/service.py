"""`clawbus service`: the services one by one, as compose runs them."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from clawbus_common.errors import ClawbusError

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

    run_service(LiveConfig(Home.from_environment()), name)


@app.command()
def health(name: Name) -> None:
    """Exit with 0 if the service is ready on this host."""
    from clawbus.host.attach import with_log
    from clawbus_common.runtime.service import is_ready

    if not with_log(lambda _, log: is_ready(log, name, here=True)):
        raise ClawbusError(f"{name} is not ready on this host.")


@app.command()
def init(
    desktop: Annotated[
        bool, typer.Option(help="Unless terminals.outputDirs is set, allow ~/Desktop.")
    ] = False,
    bus_only: Annotated[bool, typer.Option(help="Leave the home empty, for `clawbus restore`.")] = False,
) -> None:
    """Set up the home, and write run/nats-stack.conf for the stack's NATS server."""
    from clawbus.host.broker import server_config
    from clawbus.setup.new_home import allow_output, prepare_bus_token, prepare_home
    from clawbus_common.home import durable
    from clawbus_common.home.paths import Home

    home = Home.from_environment()
    if bus_only:
        prepare_bus_token(home)
    else:
        prepare_home(home)
        if desktop:
            allow_output(home, "~/Desktop", unless_set=True)
    settings = server_config("0.0.0.0:4222", Path("/data"), home.bus_token_file.read_text().strip())
    durable.write(home.run / "nats-stack.conf", f'{settings}http: "127.0.0.1:8222"\n')
