"""The arguments and output of `clawbus gateway`."""

import os
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from clawbus.output import JsonFlag, error_text, harmless, note, padded, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr, translatable

if TYPE_CHECKING:
    from clawbus_common.config.live import LiveConfig

app = typer.Typer(help="Run the five services and their broker.", no_args_is_help=True)

STATE_NAMES = {
    "running": translatable("running"),
    "starting": translatable("starting"),
    "restarting": translatable("restarting"),
    "stopped": translatable("stopped"),
}
NOT_RUNNING = 3
"""The exit status that `systemctl status` has for it."""


@app.command()
def run(watched: Annotated[bool, typer.Option("--watched", hidden=True)] = False) -> None:
    """Run in the foreground until Ctrl-C or SIGTERM. Sets up the home if it is new."""
    from clawbus.host.supervisor import run_gateway
    from clawbus.setup.new_home import prepare_home
    from clawbus_common.config.source import ConfigError

    try:
        run_gateway(prepare_home(Home.from_environment()), watched=watched)
    except (ClawbusError, OSError) as error:
        if not watched:
            raise
        # Whoever watches shows all that is printed as the cause.
        note(error_text(error))
        raise typer.Exit(os.EX_CONFIG if isinstance(error, ConfigError) else 1) from None


@app.command()
def start(as_json: JsonFlag = False) -> None:
    """Start in the background, and return once it is ready. It is restarted if it crashes."""
    _start(_ready_home(), as_json)


@app.command()
def stop(as_json: JsonFlag = False) -> None:
    """Stop this home's gateway, however it was started. Open turns go on at the next start."""
    from clawbus.host import background

    home = Home.from_environment()
    stopped = background.stop(home)
    home.gateway_failure.unlink(missing_ok=True)
    if as_json:
        print_json({"stopped": stopped})
    else:
        print(
            tr("The gateway has stopped.")
            if stopped
            else tr("No gateway is running for {home}.", home=home.root)
        )


@app.command()
def restart(as_json: JsonFlag = False) -> None:
    """Check the config, then stop and start. With a broken config the gateway is left running."""
    from clawbus.host import background

    config = _ready_home()
    background.stop(config.home)
    _start(config, as_json)


@app.command()
def status(as_json: JsonFlag = False) -> None:
    """Say whether it serves, and else what is wrong and the fix. Exits with 3 if stopped, 1 if unwell."""
    from dataclasses import asdict

    from clawbus.host.gateway_status import status_of
    from clawbus.host.service_managers import installed_service

    home = Home.from_environment()
    found, service = status_of(home), installed_service(home)
    if as_json:
        unit = service and {"manager": service.manager, "name": service.name, "file": str(service.file)}
        places = {"service": unit, "home": str(home.root), "logFile": str(home.gateway_log)}
        print_json({"ok": not found.problems, "running": found.state == "running", **asdict(found), **places})
    else:
        state = tr(STATE_NAMES[found.state])
        rows = {
            tr("Gateway"): tr("{state}, process {pid}", state=state, pid=found.pid) if found.pid else state,
            tr("Address"): found.url,
            tr("Ready"): ", ".join(name for name, ready in found.services.items() if ready),
            tr("Service"): service.file if service else tr("none; `clawbus gateway install` adds one"),
            tr("Home"): home.root,
            tr("Log"): home.gateway_log,
        }
        print("\n".join(f"{padded(name, 9)}{value}" for name, value in rows.items() if value))
        for problem in found.problems:
            print(harmless(f"\n{problem.problem}\n{indent(problem.fix, '  ')}"))
    if found.problems:
        raise typer.Exit(NOT_RUNNING if found.state == "stopped" else 1)


@app.command()
def install(as_json: JsonFlag = False) -> None:
    """Have systemd or launchd start the gateway with the machine. Each home gets a service of its own."""
    from clawbus.host import background, service_managers
    from clawbus.host.preflight import variables_only_in_shell

    home = _ready_home().home
    service = service_managers.service_for(home)
    try:
        when = service_managers.install(service)
    except service_managers.ManagerRefused as error:
        raise ClawbusError(
            tr(
                "No service was installed. {error}\n`clawbus gateway start` needs no {manager}, and "
                "runs until the machine is shut down.",
                error=error,
                manager=service.manager,
            )
        ) from None
    if unseen := variables_only_in_shell(home):
        note(
            tr(
                "A service does not get this shell's {unseen}. Put what it needs in {env_file}.",
                unseen=", ".join(unseen),
                env_file=home.env_file,
            )
        )
    if as_json:
        print_json(
            {"manager": service.manager, "name": service.name, "file": str(service.file), "note": when}
        )
    else:
        print(tr("Installed {file}. {when}", file=service.file, when=when))
        action = "restart" if background.processes(home) else "start"
        print(tr("To run it now: `clawbus gateway {action}`.", action=action))


@app.command()
def uninstall(as_json: JsonFlag = False) -> None:
    """Stop the gateway and remove its service. The home stays as it is."""
    from clawbus.host import background
    from clawbus.host.service_managers import installed_service

    home = Home.from_environment()
    if service := installed_service(home):
        background.stop(home)
        service.remove()
    if as_json:
        print_json({"removed": service and str(service.file)})
    else:
        print(
            tr("Stopped and removed {file}.", file=service.file)
            if service
            else tr("{home} has no service.", home=home.root)
        )


def _ready_home() -> "LiveConfig":
    from clawbus.host.preflight import ready_home

    return ready_home(Home.from_environment())


def _start(config: "LiveConfig", as_json: bool) -> None:
    from clawbus.host import background
    from clawbus.host.gateway_status import gateway_url
    from clawbus.host.process_locks import holder

    started = background.start(config.home)
    pid, url = holder(config.home, "gateway"), gateway_url(config)
    if as_json:
        print_json({"started": started, "pid": pid, "url": url})
    else:
        print(
            tr("The gateway is ready at {url} (process {pid}).", url=url, pid=pid)
            if started
            else tr("The gateway is already running at {url} (process {pid}).", url=url, pid=pid)
        )
