"""Checks what runs: the services, the log and the search index."""

import errno
import socket
from collections.abc import Iterator

from nats.js.api import StorageType

from clawbus.doctor.findings import Finding
from clawbus_common.bus.connection import NoGateway, open_log, outside_url
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.search import INDEX_STATUS, IndexStatus, IndexStatusRequest
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.events import subjects
from clawbus_common.runtime.service import SERVICES, readiness

NO_INDEX = Finding("index", "skipped", "It needs a running gateway.")


async def check_gateway(config: LiveConfig) -> list[Finding]:
    try:
        async with open_log(config, "doctor") as log:
            down = [name for name, ready in (await readiness(log)).items() if not ready]
            index = [NO_INDEX] if "memory" in down else await _check_index(config, log)
            return [*await _check_log(config, log), _of_services(config, down), *index]
    except NoGateway as error:
        if outside_url(config):
            return [Finding("broker", "error", str(error)), NO_INDEX]
        return [_of_services(config, list(SERVICES)), NO_INDEX]
    except BUS_ERRORS as error:
        problem = f"The event log does not answer ({cause_of(error)}). See `clawbus logs`."
        return [Finding("broker", "error", problem), NO_INDEX]


def _of_services(config: LiveConfig, down: list[str]) -> Finding:
    port = config.current.gateway.port
    if not down:
        return Finding("gateway", "ok", "It is running, and every service is ready.")
    if len(down) < len(SERVICES):
        return Finding("gateway", "error", f"Not ready: {', '.join(down)}. See `clawbus logs`.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = f"Another program, perhaps OpenClaw, has port {port}. Stop it, or change gateway.port."
        else:
            problem = f"Port {port} cannot be opened: {error.strerror}. Change gateway.port."
        return Finding("gateway", "error", f"It is not running. {problem}")
    return Finding("gateway", "warning", "It is not running. Start it with `clawbus gateway start`.")


async def _check_log(config: LiveConfig, log: Log) -> list[Finding]:
    stream, wanted = await log.jetstream.stream_info(subjects.STREAM), config.current.bus.replicas
    findings = [Finding("broker", "ok", f"The log answers, and holds {stream.state.messages:,} events.")]
    if stream.config.storage != StorageType.FILE:
        problem = f"The stream {subjects.STREAM} is only in memory, so a restart loses it. Store it in files."
        findings.append(Finding("broker", "error", problem))
    if (copies := stream.config.num_replicas or 1) < wanted:
        fix = f"Run `nats stream edit {subjects.STREAM} --replicas {wanted}`."
        findings.append(
            Finding("broker", "warning", f"bus.replicas is {wanted}, but the log has {copies}. {fix}")
        )
    if outside_url(config):
        unknown = "To be durable in a power cut it needs `sync_interval: always`, which no client can see."
        findings.append(Finding("broker", "skipped", unknown))
    return findings


async def _check_index(config: LiveConfig, log: Log) -> list[Finding]:
    findings: list[Finding] = []
    for agent in config.current.agents.all:
        try:
            findings += _of_index(await INDEX_STATUS.call(log, IndexStatusRequest(agent_id=agent.id)))
        except ClawbusError as error:
            findings.append(Finding("index", "error", f"{agent.id}: {error}"))
    return findings


def _of_index(index: IndexStatus) -> Iterator[Finding]:
    if problem := index.problem or (index.model and index.degraded):
        yield Finding("index", "warning", f"{index.agent_id}: {problem} `clawbus memory index` tries again.")
    elif index.mode == "off":
        yield Finding("index", "ok", f"{index.agent_id}: search is switched off.")
    else:
        state = "current" if index.current else "catching up"
        yield Finding(
            "index", "ok", f"{index.agent_id}: {index.mode} search over {index.lines:,} lines, {state}."
        )
    for file in index.skipped:
        yield Finding("index", "warning", f"{index.agent_id}: {file.path} is left out: {file.reason}")
