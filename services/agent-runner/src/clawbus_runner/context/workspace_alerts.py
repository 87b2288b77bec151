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
from clawbus_runner.context.truncation import OF_GUESTS, SKILLS, TOOLS, Cut, of_guests
from clawbus_runner.workspace.prompt_files import MAKE_THE_AGENT, WorkspaceFile, prepare_workspace
from clawbus_runner.workspace.record import (
    WorkspaceRecord,
    has_prompt_files,
    mark_complete,
    predates_record,
)

logger = logging.getLogger(__name__)

ORDINARY = "ordinary"
"""The situation of the owner's own turn with the config's models."""


def vanished(agent_id: str, workspace: Path) -> tuple[str, str]:
    """The notice, in English and Chinese."""
    command = f"`clawbus agents new-workspace {agent_id}`"
    return (
        f"The workspace of {agent_id}, {workspace}, is missing or empty, so it works without its memory and "
        f"instructions. Put the folder back, mount its disk, or restore a backup. To start afresh, run {command}.",
        f"{agent_id} 的工作区 {workspace} 不见了（或已被清空），它现在没有记忆和设定。"
        f"请把文件夹放回原处、挂载它所在的磁盘，或恢复备份。想从头开始，请运行 {command}。",
    )


def of_files(
    files: Sequence[WorkspaceFile], cuts: Sequence[Cut], *, is_owner: bool
) -> tuple[list[Cut], dict[str, int]]:
    """The cuts that the owner can mend, and the files' sizes.

    The files of all guests and groups count as one, so that they cannot flood the owner with notices.
    """
    sizes = {file.name: len(file.body) for file in files}
    cuts = [cut for cut in cuts if cut.part in (*sizes, SKILLS, TOOLS)]
    if is_owner:
        # Of two memories, one may have gone.
        has_memory = "memory.md" in map(str.lower, sizes)
        return cuts, ({"MEMORY.md": 0, "memory.md": 0} if has_memory else {}) | sizes
    theirs = sizes.keys() - {*MAKE_THE_AGENT, "HEARTBEAT.md"}
    sizes = {name: size for name, size in sizes.items() if name not in theirs} | {OF_GUESTS: 0}
    return [of_guests(cut) if cut.part in theirs else cut for cut in cuts], sizes


class WorkspaceAlerts:
    def __init__(self, config: LiveConfig, log: Log, alerts: Alerts) -> None:
        self._config = config
        self._log = log
        self._alerts = alerts

    async def check_workspaces(self) -> None:
        """Looks at every agent's, as a runner starts."""
        if predates_record(self._config.home):
            await self._complete_record()
        for agent in self._config.current.agents.all:
            await self.check_workspace(agent)

    async def check_workspace(self, agent: Agent) -> None:
        record, name = (
            WorkspaceRecord(self._config.current, self._config.home, agent),
            f"workspace:{agent.id}",
        )
        if record.has_vanished:
            en, zh = vanished(agent.id, record.path)
            await self._alerts.tell(name, en=en, zh=zh, listed=False)
            return
        self._alerts.end(name)
        if record.path.is_dir():
            record.note(had_files=has_prompt_files(record.path))

    async def tell_of_cuts(
        self, agent: Agent, cuts: Sequence[Cut], sizes: Mapping[str, int], situation: str
    ) -> None:
        """`sizes` are those of the parts that the turn could judge.

        Another model or audience may have room for a part, and that must not make it news again. So a trouble
        ends only in the situation in which it began, or once the part has shrunk.
        """
        for trouble in self._alerts.open():
            told, part = trouble.details, str(trouble.details.get("cut"))
            fits = told.get("agent") == agent.id and part in sizes and all(cut.part != part for cut in cuts)
            if fits and (told["situation"] == situation or sizes[part] < int(told["size"])):
                self._alerts.end(trouble.name)
        for cut in cuts:
            size = sizes.get(cut.part, 0)
            await self._alerts.tell(
                f"cut:{agent.id}:{cut.part}",
                en=f"Agent {agent.id}: {cut.en}",
                zh=f"智能体 {agent.id}：{cut.zh}",
                details={"agent": agent.id, "cut": cut.part, "size": size, "situation": situation},
                listed=not (cut.for_any_model and situation == ORDINARY),
            )

    async def _complete_record(self) -> None:
        """In a home from before the record, an agent that has had a message has had a workspace."""
        config, home = self._config.current, self._config.home
        records = {agent.id: WorkspaceRecord(config, home, agent) for agent in config.agents.all}
        doubtful = {
            key for key, each in records.items() if not (each.is_known or has_prompt_files(each.path))
        }
        for agent_id in await self._at_work_before(doubtful) if doubtful else ():
            records[agent_id].note(had_files=not config.agents.defaults.skip_bootstrap)
        mark_complete(home)
        for agent in filter(lambda agent: agent.id in doubtful, config.agents.all):
            try:
                prepare_workspace(config, home, agent)
            except ClawbusError as error:
                logger.warning("%s", error)

    async def _at_work_before(self, agent_ids: set[str]) -> set[str]:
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
