"""Tells the owner, once, when an agent works without its workspace or with a prompt that was cut."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from pathlib import Path

from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.messages import MessageAccepted
from clawbus_common.runtime.alerts import Alerts
from clawbus_common.text.i18n import tr
from clawbus_runner.context.truncation import OF_GUESTS, SKILLS, TOOLS, Truncation, of_guests
from clawbus_runner.workspace.prompt_files import AGENT_FILES, WorkspaceFile, prepare_workspace
from clawbus_runner.workspace.record import (
    WorkspaceRecord,
    has_prompt_files,
    mark_complete,
    predates_record,
)

logger = logging.getLogger(__name__)

ORDINARY = "ordinary"
"""The situation of the owner's own turn with the config's models."""


def vanished_notice(agent_id: str, workspace: Path) -> str:
    """Says that an agent's workspace is gone, and what the owner can do."""
    return tr(
        "The workspace of {agent}, {folder}, is missing or empty, so it works without its memory and "
        "instructions. Put the folder back, mount its disk, or restore a backup. "
        "To start afresh, run `clawbus agents new-workspace {agent}`.",
        agent=agent_id,
        folder=workspace,
    )


def reportable(
    files: Sequence[WorkspaceFile], truncations: Sequence[Truncation], *, is_owner: bool
) -> tuple[list[Truncation], dict[str, int]]:
    """Returns the truncations that the owner can do something about, and the files' sizes.

    The files of all guests and groups count as one, so that they cannot flood the owner with notices.
    """
    sizes = {file.name: len(file.body) for file in files}
    truncations = [cut for cut in truncations if cut.part in (*sizes, SKILLS, TOOLS)]
    if is_owner:
        # Of two memories, one may have gone.
        has_memory = "memory.md" in map(str.lower, sizes)
        return truncations, ({"MEMORY.md": 0, "memory.md": 0} if has_memory else {}) | sizes
    theirs = sizes.keys() - {*AGENT_FILES, "HEARTBEAT.md"}
    sizes = {name: size for name, size in sizes.items() if name not in theirs} | {OF_GUESTS: 0}
    return [of_guests(cut) if cut.part in theirs else cut for cut in truncations], sizes


class WorkspaceAlerts:
    """Opens and ends the alerts about workspaces and truncated prompts."""

    def __init__(self, config: LiveConfig, log: Log, alerts: Alerts) -> None:
        self._config = config
        self._log = log
        self._alerts = alerts

    async def check_workspaces(self) -> None:
        """Checks every agent's workspace, as a runner starts."""
        if predates_record(self._config.home):
            await self._complete_record()
        for agent in self._config.current.agents.all:
            await self.check_workspace(agent)

    async def check_workspace(self, agent: Agent) -> None:
        """Alerts the owner if an agent's workspace has vanished, and otherwise notes that it is there."""
        record = WorkspaceRecord(self._config.current, self._config.home, agent)
        name = f"workspace:{agent.id}"
        if record.has_vanished:
            await self._alerts.tell(name, vanished_notice(agent.id, record.path), listed=False)
            return
        self._alerts.end(name)
        if record.path.is_dir():
            record.note(had_files=has_prompt_files(record.path))

    async def report_truncations(
        self, agent: Agent, truncations: Sequence[Truncation], sizes: Mapping[str, int], situation: str
    ) -> None:
        """Alerts the owner to each new truncation, and ends the alerts of parts that fit again.

        `sizes` are those of the parts that the turn could judge. Another model or audience may have room for a
        part, and that must not make it news again. So an alert ends only in the situation in which it began, or
        once the part has shrunk.
        """
        for alert in self._alerts.open():
            told, part = alert.details, str(alert.details.get("cut"))
            fits = (
                told.get("agent") == agent.id
                and part in sizes
                and all(cut.part != part for cut in truncations)
            )
            if fits and (told["situation"] == situation or sizes[part] < int(told["size"])):
                self._alerts.end(alert.name)
        for cut in truncations:
            size = sizes.get(cut.part, 0)
            await self._alerts.tell(
                f"cut:{agent.id}:{cut.part}",
                cut.notice(agent.id),
                details={"agent": agent.id, "cut": cut.part, "size": size, "situation": situation},
                listed=not (cut.for_any_model and situation == ORDINARY),
            )

    async def _complete_record(self) -> None:
        """Fills the record in for a home that is older: an agent that has had a message has had a workspace."""
        config, home = self._config.current, self._config.home
        records = {agent.id: WorkspaceRecord(config, home, agent) for agent in config.agents.all}
        doubtful = {
            key for key, each in records.items() if not (each.is_known or has_prompt_files(each.path))
        }
        for agent_id in await self._agents_with_messages(doubtful) if doubtful else ():
            records[agent_id].note(had_files=not config.agents.defaults.skip_bootstrap)
        mark_complete(home)
        for agent in filter(lambda agent: agent.id in doubtful, config.agents.all):
            try:
                prepare_workspace(config, home, agent)
            except ClawbusError as error:
                logger.warning("%s", error)

    async def _agents_with_messages(self, agent_ids: set[str]) -> set[str]:
        found: set[str] = set()
        wanted = [f'"agent_id":"{agent_id}"'.encode() for agent_id in agent_ids]
        async with aclosing(self._log.read_stored(subjects.ALL_SESSIONS)) as entries:
            async for stored in entries:
                # Decoding every event of a long log would hold up the start.
                if any(mark in stored.data for mark in wanted):
                    with suppress(ClawbusError):
                        if isinstance(event := (await self._log.decode(*stored)).event, MessageAccepted):
                            found |= {event.agent_id} & agent_ids
                if found == agent_ids:
                    break
        return found
