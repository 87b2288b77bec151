"""How a home's gateway is doing, what is wrong, and the fix."""

from dataclasses import dataclass, field
from typing import Literal

from clawbus.host.attach import with_log
from clawbus.host.background import last_failure
from clawbus.host.process_locks import holder
from clawbus_bridge.public import address
from clawbus_common.bus.connection import outside_url
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.runtime.service import readiness
from clawbus_common.text.i18n import tr, translatable

State = Literal["running", "starting", "restarting", "stopped"]

READ_THE_LOG = translatable(
    "It is started again by itself. If this lasts, read `clawbus logs` and run `clawbus gateway restart`."
)


@dataclass(frozen=True)
class GatewayProblem:
    """Something that is wrong with the gateway, and what to do about it."""

    problem: str
    fix: str


@dataclass
class GatewayStatus:
    """What `clawbus gateway status` reports."""

    state: State
    pid: int | None
    watched: bool
    url: str | None = None
    services: dict[str, bool] = field(default_factory=dict)
    """Empty where they could not be asked."""
    problems: list[GatewayProblem] = field(default_factory=list)


def gateway_url(config: LiveConfig) -> str:
    """Returns the address at which this machine reaches the HTTP port."""
    host, port = address(config)
    return f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"


def status_of(home: Home) -> GatewayStatus:
    """Works out the gateway's state from its locks, its config and its services' answers."""
    pid, watched, failure = holder(home, "gateway"), holder(home, "watcher") is not None, last_failure(home)
    status = GatewayStatus("stopped", pid or None, watched)
    if holder(home, "ready") is not None:
        status.state = "running"
    elif pid is not None or watched:
        status.state = "restarting" if failure else "starting"

    try:
        config = LiveConfig(home)
        status.url = gateway_url(config)
    except ClawbusError as error:
        fix = (
            tr("`clawbus doctor --fix` mends what it can.")
            if home.config_file.exists()
            else tr("Run `clawbus init`.")
        )
        if status.state == "running":
            fix += " " + tr("The gateway goes on with the last good config, but could not start again.")
        status.problems.append(GatewayProblem(str(error), fix))
        failure = None if failure == str(error) else failure
    else:
        _look_at_services(config, status)

    if status.state == "starting":
        status.problems.append(
            GatewayProblem(tr("It is not ready yet."), tr("Wait, or watch `clawbus logs --follow`."))
        )
    elif status.state == "restarting":
        status.problems.append(
            GatewayProblem(tr("It ended. {failure}", failure=failure or "").strip(), tr(READ_THE_LOG))
        )
    elif status.state == "stopped":
        problem = (
            tr("No gateway is running. It last ended like this: {failure}", failure=failure)
            if failure
            else tr("No gateway is running.")
        )
        status.problems.append(GatewayProblem(problem, tr("Start it with `clawbus gateway start`.")))
    return status


def _look_at_services(config: LiveConfig, status: GatewayStatus) -> None:
    outside = outside_url(config)
    try:
        if status.state == "running" or outside:
            status.services = with_log(lambda _, log: readiness(log))
    except ClawbusError as error:
        if status.state == "running" and not outside:
            status.problems.append(GatewayProblem(tr("The broker does not answer."), tr(READ_THE_LOG)))
        else:
            status.problems.append(GatewayProblem(str(error), tr("Then run `clawbus gateway start`.")))
    if status.state == "stopped" and any(status.services.values()):
        status.state = "running"  # One by one, as under Compose.
    if status.state == "running":
        silent = [name for name, ready in status.services.items() if not ready]
        status.problems += [
            GatewayProblem(tr("{name} does not answer.", name=name), tr(READ_THE_LOG)) for name in silent
        ]
