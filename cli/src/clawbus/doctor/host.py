"""Checks the machine: its disk, its means of confining commands, and its NATS server."""

import sys
from collections.abc import Iterator

from clawbus.doctor.findings import Finding
from clawbus.doctor.workbench import check_workbench
from clawbus.host.nats_server.finding import find
from clawbus.host.nats_server.store import oldest_for
from clawbus_common.bus.connection import outside_url
from clawbus_common.bus.nats_versions import OLDEST
from clawbus_common.config.live import LiveConfig
from clawbus_common.home.disk import LOW_BYTES, disk_space
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.public import landlock_version, workbench_abilities


def check_disk(home: Home, config: LiveConfig | None) -> Iterator[Finding]:
    """Warns if the home's disk is low on space."""
    space = disk_space(home.root, config.current.log.low_disk_bytes if config else LOW_BYTES)
    if space.low:
        yield Finding(
            "disk",
            "warning",
            tr("Only {space}. Make room, or run `clawbus forget --older-than 90d`.", space=space),
        )
    else:
        yield Finding("disk", "ok", f"{space}.")


def check_confinement(config: LiveConfig | None) -> Iterator[Finding]:
    """Checks that commands can be confined on this machine, and warns of agents whose commands are not."""
    if (version := landlock_version()) is None:
        yield Finding(
            "confinement",
            "warning",
            tr(
                "Commands cannot be confined here, so each asks for approval. Linux 5.13 or newer "
                "with Landlock can."
            ),
        )
    else:
        means = (
            "Seatbelt" if sys.platform == "darwin" else tr("Landlock {version} and seccomp", version=version)
        )
        yield Finding("confinement", "ok", tr("Commands can be confined, by {means}.", means=means))
        yield check_workbench(config.home if config else None)
    if not config:
        return
    shared = config.current.tools.exec
    for agent in config.current.agents.all:
        mode = agent.tools.exec.chosen_mode or shared.chosen_mode
        is_granted = any(
            grant.unconfined and not grant.prefix for grant in shared.grants + agent.tools.exec.grants
        )
        is_online = any(
            grant.network and not grant.prefix for grant in shared.grants + agent.tools.exec.grants
        )
        if is_online and mode not in ("full", "deny") and workbench_abilities().network_leaves_workbench:
            yield Finding(
                "workbench",
                "warning",
                tr(
                    "All commands of {agent_id} have the grant network, so here they have no /tmp, ps or tmux. "
                    "Give that grant a prefix, or grant hosts instead.",
                    agent_id=agent.id,
                ),
            )
        if mode == "full" or (is_granted and mode != "deny"):
            fix = (
                tr('Set tools.exec.mode to "auto".')
                if mode == "full"
                else tr("Give its unconfined grant a prefix.")
            )
            yield Finding(
                "confinement",
                "warning",
                tr(
                    "{agent_id} runs commands unconfined, and can read your keys. {fix}",
                    agent_id=agent.id,
                    fix=fix,
                ),
            )


def check_broker_program(config: LiveConfig | None) -> Iterator[Finding]:
    """Checks that a new enough `nats-server` is installed, unless an outside one is used."""
    if config and outside_url(config):
        return
    oldest = oldest_for(config.home.log) if config else OLDEST
    if server := find(oldest):
        durable = tr(
            "nats-server {version} syncs each event, so the log is durable in a power cut.",
            version=server.version,
        )
        yield Finding(
            "broker", "ok", tr("{durable} It is {program}.", durable=durable, program=server.program)
        )
    else:
        missing = tr(
            "There is no nats-server {oldest} or newer yet. `clawbus gateway start` downloads one.",
            oldest=oldest,
        )
        yield Finding("broker", "warning", missing)
