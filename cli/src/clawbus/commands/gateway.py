"""`clawbus gateway`."""

import os
import re
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home

if TYPE_CHECKING:
    from clawbus_common.config.live import LiveConfig

app = typer.Typer(help="Run the five services and their broker.", no_args_is_help=True)

NOT_RUNNING = 3
"""The exit status that `systemctl status` has for it."""
SETTING = re.compile(
    r"_API_KEY$|^TELEGRAM_BOT_TOKEN$|^CLAWBUS_(?!HOME$)|^OTEL_|^HF_|^(?i:https?|all)_(?i:proxy)$"
)


@app.command()
def run(watched: Annotated[bool, typer.Option("--watched", hidden=True)] = False) -> None:
    """Run in the foreground until Ctrl-C or SIGTERM. Sets up the home if it is new."""
    from clawbus.host.supervisor import run_gateway
    from clawbus.setup.new_home import prepare_home
    from clawbus_common.config.source import ConfigError

    try:
        run_gateway(prepare_home(Home.from_environment()), watched=watched)
    except ConfigError as error:
        if not watched:
            raise
        note(str(error))
        raise typer.Exit(os.EX_CONFIG) from None


@app.command()
def start(as_json: JsonFlag = False) -> None:
    """Start in the background, and return once it is ready. It is restarted if it crashes."""
    _start(_checked_home(), as_json)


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
        print("The gateway has stopped." if stopped else f"No gateway is running for {home.root}.")


@app.command()
def restart(as_json: JsonFlag = False) -> None:
    """Check the config, then stop and start. With a broken config the gateway is left running."""
    from clawbus.host import background

    config = _checked_home()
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
        rows = {
            "Gateway": found.state + (f", process {found.pid}" if found.pid else ""),
            "Address": found.url,
            "Ready": ", ".join(name for name, ready in found.services.items() if ready),
            "Service": service.file if service else "none; `clawbus gateway install` adds one",
            "Home": home.root,
            "Log": home.gateway_log,
        }
        print("\n".join(f"{name:9}{value}" for name, value in rows.items() if value))
        for problem in found.problems:
            print(harmless(f"\n{problem.problem}\n{indent(problem.fix, '  ')}"))
    if found.problems:
        raise typer.Exit(NOT_RUNNING if found.state == "stopped" else 1)


@app.command()
def install(as_json: JsonFlag = False) -> None:
    """Have systemd or launchd start the gateway with the machine. Each home gets a service of its own."""
    from clawbus.host import background, service_managers

    home = _checked_home().home
    service = service_managers.service_for(home)
    try:
        when = service_managers.install(service)
    except service_managers.ManagerRefused as error:
        raise ClawbusError(
            f"No service was installed. {error}\n"
            f"`clawbus gateway start` needs no {service.manager}, and runs until the machine is shut down."
        ) from None
    stored = home.env_file.read_text(encoding="utf-8", errors="replace") if home.env_file.exists() else ""
    if unseen := [
        n for n in os.environ if SETTING.search(n) and not re.search(rf"\b{re.escape(n)}\s*=", stored)
    ]:
        note(
            f"A service does not get this shell's {', '.join(unseen)}. Put what it needs in {home.env_file}."
        )
    if as_json:
        print_json(
            {"manager": service.manager, "name": service.name, "file": str(service.file), "note": when}
        )
    else:
        print(f"Installed {service.file}. {when}")
        print(f"To run it now: `clawbus gateway {'restart' if background.processes(home) else 'start'}`.")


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
        print(f"Stopped and removed {service.file}." if service else f"{home.root} has no service.")


def _checked_home() -> "LiveConfig":
    from clawbus.host.nats_server.installing import find_or_install
    from clawbus.setup.new_home import prepare_home
    from clawbus_common.bus.connection import outside_url

    home = Home.from_environment()
    if os.geteuid() == 0 and home.root.exists() and home.root.stat().st_uid != 0:
        raise ClawbusError(
            f"{home.root} is not root's, and root's gateway would fill it with files that its owner cannot read. "
            "Run this as its owner, without sudo."
        )
    config = prepare_home(home)
    if not outside_url(config):
        find_or_install(home)  # Here, where its progress can be seen.
    return config


def _start(config: "LiveConfig", as_json: bool) -> None:
    from clawbus.host import background
    from clawbus.host.gateway_status import gateway_url
    from clawbus.host.process_locks import holder

    started = background.start(config.home)
    pid, url = holder(config.home, "gateway"), gateway_url(config)
    if as_json:
        print_json({"started": started, "pid": pid, "url": url})
    else:
        print(f"The gateway is {'ready' if started else 'already running'} at {url} (process {pid}).")
