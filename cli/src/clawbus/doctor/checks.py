"""Runs every check that the state of the home allows."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from clawbus.doctor import bindings, bots, files, gateway, host, mcp, models, prices, team
from clawbus.doctor.findings import Finding, warnings_or_ok
from clawbus.doctor.repairs import can_repair
from clawbus.settings import validation
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import InvalidConfig
from clawbus_common.config.source import ConfigError, dotted
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.runtime.alerts import open_alerts
from clawbus_common.text.i18n import tr

NEED_THE_CONFIG = ("models", "keys", "bots", "gateway", "index", "bindings", "team", "workspaces", "mcp")


def examine(home: Home, *, offline: bool) -> list[Finding]:
    """Runs all checks, and returns their findings without secrets. `offline` contacts no other machine."""
    config, findings = _check_config(home)
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "config": partial(files.check_env_file, home),
        "permissions": partial(files.check_permissions, home),
        "disk": partial(host.check_disk, home, config),
        "confinement": partial(host.check_confinement, config),
        "broker": partial(host.check_broker_program, config),
        "prices": prices.check_prices,
        "troubles": partial(_check_alerts, home, config),
    }
    if not config:
        skipped = [Finding(check, "skipped", tr("It needs a valid config.")) for check in NEED_THE_CONFIG]
        return findings + _run(checks) + skipped
    checks |= {
        "gateway": lambda: asyncio.run(gateway.check_gateway(config)),
        "models": lambda: asyncio.run(models.check_models(config, offline=offline)),
        "bots": lambda: asyncio.run(bots.check_bots(config, offline=offline)),
        "bindings": partial(bindings.check_bindings, config.current),
        "team": partial(team.check_team, config.current),
        "workspaces": partial(files.check_workspaces, config),
        "mcp": lambda: asyncio.run(mcp.check_mcp(config, offline=offline)),
    }
    return [replace(each, message=config.redactor.text(each.message)) for each in findings + _run(checks)]


def _run(checks: dict[str, Callable[[], Iterable[Finding]]]) -> list[Finding]:
    """Runs checks in order. A check that cannot finish does not stop the others."""
    findings: list[Finding] = []
    for name, check in checks.items():
        try:
            findings += check()
        except (ClawbusError, OSError) as error:
            findings.append(Finding(name, "error", str(error)))
    return findings


def _check_alerts(home: Home, config: LiveConfig | None) -> list[Finding]:
    """Lists the alerts that the owner was sent, and whose cause has not ended."""

    def is_of_removed_agent(details: Mapping[str, str | int]) -> bool:
        return bool(config and "agent" in details and not config.current.agents.find(str(details["agent"])))

    alerts = [
        each for each in open_alerts(home).read() if each.listed and not is_of_removed_agent(each.details)
    ]
    return warnings_or_ok(
        "troubles", (each.text or each.name for each in alerts), tr("No other trouble is open.")
    )


def _check_config(home: Home) -> tuple[LiveConfig | None, list[Finding]]:
    try:
        config = LiveConfig(home)
    except ConfigError as error:
        if not home.config_file.exists():
            return None, [Finding("config", "error", str(error))]
        faults = [str(error)]
        if isinstance(error, InvalidConfig):
            faults = [problem.shown_in(home) for problem in error.problems]
        advice = tr("Until it is valid no gateway starts, and a running one keeps its last good config.")
        if can_repair(home):
            advice += " " + tr("`clawbus doctor --fix` can mend some or all of this.")
        return None, [
            *(Finding("config", "error", fault) for fault in faults),
            Finding("config", "warning", advice),
        ]
    mistakes = (
        *validation.grant_mistakes(config.current, home),
        *validation.model_mistakes(config.current, config.environment),
    )
    texts = (*config.warnings, *(f"{dotted(key)}: {text}" for key, text in mistakes))
    warnings = [Finding("config", "warning", text) for text in texts]
    return config, [
        Finding("config", "ok", tr("{config_file} is valid.", config_file=home.config_file)),
        *warnings,
    ]
