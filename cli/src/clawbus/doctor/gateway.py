"""Checks what runs: the services, the log and the search index."""

import errno
import socket
from collections.abc import Iterator

from clawbus.doctor.findings import Finding
from clawbus_common.bus.connection import NoGateway, open_log, outside_url
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.bus.streams import stream_details
from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.search import INDEX_STATUS, IndexStatus, IndexStatusRequest
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.events import subjects
from clawbus_common.runtime.service import SERVICES, readiness
from clawbus_common.text.i18n import tr


async def check_gateway(config: LiveConfig) -> list[Finding]:
    """Checks the running services, the log's stream and the search index."""
    try:
        async with open_log(config, "doctor") as log:
            down = [name for name, ready in (await readiness(log)).items() if not ready]
            index = [_no_index()] if "memory" in down else await _check_index(config, log)
            return [*await _check_log(config, log), _of_services(config, down), *index]
    except NoGateway as error:
        if outside_url(config):
            return [Finding("broker", "error", str(error)), _no_index()]
        return [_of_services(config, list(SERVICES)), _no_index()]
    except BUS_ERRORS as error:
        problem = tr("The event log does not answer ({error}). See `clawbus logs`.", error=cause_of(error))
        return [Finding("broker", "error", problem), _no_index()]


def _of_services(config: LiveConfig, down: list[str]) -> Finding:
    port = config.current.gateway.port
    if not down:
        return Finding("gateway", "ok", tr("It is running, and every service is ready."))
    if len(down) < len(SERVICES):
        return Finding("gateway", "error", tr("Not ready: {down}. See `clawbus logs`.", down=", ".join(down)))
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = tr(
                "Another program, perhaps OpenClaw, has port {port}. Stop it, or change gateway.port.",
                port=port,
            )
        else:
            problem = tr(
                "Port {port} cannot be opened: {cause}. Change gateway.port.", port=port, cause=error.strerror
            )
        return Finding("gateway", "error", tr("It is not running. {problem}", problem=problem))
    return Finding("gateway", "warning", tr("It is not running. Start it with `clawbus gateway start`."))


async def _check_log(config: LiveConfig, log: Log) -> list[Finding]:
    stream, wanted = await stream_details(log), config.current.bus.replicas
    findings = [
        Finding(
            "broker", "ok", tr("The log answers, and holds {messages:,} events.", messages=stream.messages)
        )
    ]
    if stream.in_memory:
        problem = tr(
            "The stream {stream} is only in memory, so a restart loses it. Store it in files.",
            stream=subjects.STREAM,
        )
        findings.append(Finding("broker", "error", problem))
    if (copies := stream.replicas) < wanted:
        fix = tr(
            "Run `nats stream edit {stream} --replicas {wanted}`.", stream=subjects.STREAM, wanted=wanted
        )
        findings.append(
            Finding(
                "broker",
                "warning",
                tr(
                    "bus.replicas is {wanted}, but the log has {copies}. {fix}",
                    wanted=wanted,
                    copies=copies,
                    fix=fix,
                ),
            )
        )
    if outside_url(config):
        unknown = tr(
            "To be durable in a power cut it needs `sync_interval: always`, which no client can see."
        )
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
        yield Finding(
            "index",
            "warning",
            tr(
                "{agent_id}: {problem} `clawbus memory index` tries again.",
                agent_id=index.agent_id,
                problem=problem,
            ),
        )
    elif index.mode == "off":
        yield Finding("index", "ok", tr("{agent_id}: search is switched off.", agent_id=index.agent_id))
    else:
        agent, mode, lines = index.agent_id, index.mode, index.lines
        yield Finding(
            "index",
            "ok",
            tr("{agent}: {mode} search over {lines:,} lines, current.", agent=agent, mode=mode, lines=lines)
            if index.current
            else tr(
                "{agent}: {mode} search over {lines:,} lines, catching up.",
                agent=agent,
                mode=mode,
                lines=lines,
            ),
        )
    for file in index.skipped:
        yield Finding(
            "index",
            "warning",
            tr(
                "{agent_id}: {path} is left out: {reason}",
                agent_id=index.agent_id,
                path=file.path,
                reason=file.reason,
            ),
        )


def _no_index() -> Finding:
    return Finding("index", "skipped", tr("It needs a running gateway."))
