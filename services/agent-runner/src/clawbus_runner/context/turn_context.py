"""Reads what a turn needs from the workspace and the config."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from clawbus_common.access import session_keys
from clawbus_common.access.audiences import folders_for
from clawbus_common.bus.log import Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.channel import TurnOptions
from clawbus_common.events.codec import Event
from clawbus_common.events.session import (
    CompactionSettings,
    ModelResponded,
    ModelSpec,
    PromptChanged,
    Settings,
    SettingsChanged,
)
from clawbus_common.home.files import Folders
from clawbus_common.runtime.alerts import Alerts
from clawbus_common.text.i18n import tr
from clawbus_runner.context import truncation
from clawbus_runner.context.machine import machine_lines
from clawbus_runner.context.skill_list import skill_list
from clawbus_runner.context.system_prompt import PromptInputs, system_prompt
from clawbus_runner.context.team import roster
from clawbus_runner.context.workspace_alerts import ORDINARY, WorkspaceAlerts, reportable
from clawbus_runner.core.state import State
from clawbus_runner.mcp_client import device_tools
from clawbus_runner.mcp_client.servers import McpServers
from clawbus_runner.models.metered import MeteredModels
from clawbus_runner.money.limits import Limit, limits_for
from clawbus_runner.skills.catalog import Skill, skills_for
from clawbus_runner.tools.builtin import device_message
from clawbus_runner.tools.builtin.exec_permission import is_unconfined
from clawbus_runner.tools.policy import permitted
from clawbus_runner.tools.registry import TOOLS
from clawbus_runner.tools.tool import Scope, Tool
from clawbus_runner.workspace.prompt_files import (
    AGENT_FILES,
    WorkspaceFile,
    claim_bootstrap,
    make_workspace,
    read_file,
    read_memories,
)
from clawbus_runner.workspace.record import PROMPT_FILES, WorkspaceRecord


@dataclass(frozen=True)
class Resources:
    """What one runner keeps for all of its sessions."""

    log: Log
    models: MeteredModels
    mcp: McpServers
    alerts: Alerts
    most_tools: Callable[[str], int | None]
    """How many tools a model takes in one request."""


class TurnContext:
    """The workspace and the config as they are now, for one session. Each part is read when it is first used."""

    def __init__(self, resources: Resources, scope: Scope, state: State, options: TurnOptions) -> None:
        self.resources = resources
        self.scope = scope
        self.state = state
        self.config = scope.config.current
        self.occasion = options.occasion
        self._options = options
        self._is_downgraded = False

    def limits(self) -> list[Limit]:
        """Returns the budgets that apply to this session's calls."""
        origin = Origin(cause="", audience=self.scope.audience)
        return limits_for(self.config, self.resources.models.charge("", self.scope.agent.id, origin, "", ""))

    async def check_budgets(self) -> None:
        """Has the cheaper models take over if a budget is nearly spent. Call it before `settings` is used."""
        if self._cheaper:
            balances = await self.resources.models.ledger.balances()
            self._is_downgraded = any(limit.is_nearly_spent(balances) for limit in self.limits())

    @property
    def _cheaper(self) -> list[str]:
        name = self.scope.agent.budget.downgrade_to or self.config.budget.downgrade_to
        return self.config.models_named(name) if name else []

    @cached_property
    def settings(self) -> Settings:
        """The turn's models and limits, from the config, the message and the session's preferences."""
        config, agent, defaults = self.config, self.scope.agent, self.config.agents.defaults
        chain = config.model_chain(agent)
        if self._options.model:
            names = (self._options.model, *self._options.fallbacks)
            chain = [ref for name in names for ref in config.models_named(name)]
        elif chosen := self.state.preferences.model:
            chain = list(dict.fromkeys([*config.models_named(chosen), *chain[1:]]))
        chain = self._cheaper if self._is_downgraded else list(dict.fromkeys([*chain, *self._cheaper]))
        compaction, pruning = defaults.compaction, defaults.context_pruning
        summaries = CompactionSettings(
            model=self.describe(config.models_named(compaction.model)[0]) if compaction.model else None,
            keep_recent_tokens=compaction.keep_recent_tokens,
            timeout_seconds=compaction.timeout_seconds,
            flush=compaction.memory_flush.enabled and bool(self._permitted([TOOLS["write"]])),
        )
        return Settings(
            models=tuple(map(self.describe, chain)),
            cheaper=tuple(self.describe(ref).ref for ref in self._cheaper),
            max_steps=defaults.max_steps,
            turn_seconds=defaults.timeout_seconds,
            thinking=self.state.preferences.thinking or agent.thinking_default or defaults.thinking_default,
            history_limit=defaults.history_limit if agent.history_limit is None else agent.history_limit,
            compaction=summaries if compaction.enabled else None,
            prune_after_seconds=None if pruning.mode == "off" else pruning.ttl,
        )

    @cached_property
    def skills(self) -> list[Skill]:
        # Skills describe the owner's accounts and machines, and most need `exec`.
        if self.scope.audience.kind != "owner":
            return []
        return [skill for skill in skills_for(self.scope.config, self.scope.agent) if skill.eligible]

    @cached_property
    def folders(self) -> Folders:
        """The folders that the audience may use. A workspace that is new is made here."""
        scope = self.scope
        folders = folders_for(self.config, scope.config.home, scope.agent, scope.audience)
        if not (self._agent_folders.workspace.is_dir() or self._has_lost_workspace):
            make_workspace(self.config, scope.config.home, scope.agent)
        if folders.workspace != self._agent_folders.workspace:
            folders.workspace.mkdir(parents=True, exist_ok=True)
        return replace(folders, readable=(*folders.readable, *(skill.folder for skill in self.skills)))

    async def tools(self) -> dict[str, Tool[Any]]:
        """Returns the tools that the turn may call, by name."""
        offered = [
            *TOOLS.values(),
            *await self.resources.mcp.tools(),
            # Last, since a device's `message` takes the place of Telegram's.
            *await device_tools.tools_for(self.scope, self.resources.log),
        ]
        is_free = is_unconfined(self.scope)
        return {tool.name: tool.unconfined if is_free else tool for tool in self._permitted(offered)}

    async def prompts(self, *, models: Sequence[ModelSpec] = ()) -> list[PromptChanged]:
        """Returns one system prompt for each size of model in use. The first is for the primary."""
        inputs, _ = await self._prompt_inputs(begins_turn=False)
        return [prompt for prompt, _ in self._assemble(inputs, models or self.settings.models)]

    async def changes(self) -> list[Event]:
        """Returns the settings and prompts that the turn will use and the log does not have yet.

        The owner is told of whatever had to be left out of the prompt.
        """
        inputs, skills_truncation = await self._prompt_inputs(begins_turn=True)
        assembled = self._assemble(inputs, self.settings.models)
        # A tiny model is only the last resort where there is another.
        prompt, truncations = max(assembled, key=lambda each: each[0].size == "full")
        await self._notify(
            inputs, [*([skills_truncation] if skills_truncation and prompt.tools else []), *truncations]
        )
        logged = [prompt for _, prompt in self.state.prompts.values()]
        changes: list[Event] = [prompt for prompt, _ in assembled if prompt not in logged]
        return (
            changes
            if self.settings == self.state.settings
            else [SettingsChanged(settings=self.settings), *changes]
        )

    def describe(self, ref: str) -> ModelSpec:
        """Returns a model's limits, within `contextTokens`."""
        if not all(ref.partition("/")):
            raise ClawbusError(tr("{name!r} is not a model. Write provider/id, or an alias.", name=ref[:80]))
        model, cap = self.resources.models.describe(ref), self.config.agents.defaults.context_tokens
        if cap is None or cap >= model.context_window:
            return model
        return model.model_copy(update={"context_window": cap, "max_tokens": min(model.max_tokens, cap // 4)})

    async def _prompt_inputs(self, *, begins_turn: bool) -> tuple[PromptInputs, truncation.Truncation | None]:
        folders, tools = self.folders, await self.tools()
        skills, skills_truncation = skill_list(self.skills if "read" in tools else [])
        inputs = PromptInputs(
            self.scope,
            folders,
            [file for name in PROMPT_FILES for file in self._files_for_prompt(name, begins_turn)],
            skills,
            roster(self.scope, list(tools)),
            self._options.instructions,
            list(tools.values()),
            self._conversation,
            has_workspace=self.scope.audience.kind != "owner" or not self._has_lost_workspace,
            machine=machine_lines(self.scope, tools.keys()),
        )
        return inputs, skills_truncation

    def _assemble(
        self, inputs: PromptInputs, models: Sequence[ModelSpec]
    ) -> list[tuple[PromptChanged, list[truncation.Truncation]]]:
        """Builds a prompt for each size of model, to fit the smallest: a fallback may take over in mid-turn."""
        assembled = []
        for size in dict.fromkeys(model.prompt_size for model in models):
            alike = [model for model in models if model.prompt_size == size]
            limits = [(most, model.ref) for model in alike if (most := self.resources.most_tools(model.ref))]
            assembled.append(system_prompt(inputs, min(alike, key=_window), min(limits, default=None)))
        return assembled

    def _conversation(self) -> str:
        """Returns what the turn was asked, and the names of the tools that the session has called."""
        responses = (entry.event for entry in self.state.history if isinstance(entry.event, ModelResponded))
        asked = [each.message.text for each in self.state.turn.messages] if self.state.turn else []
        return " ".join([*asked, *(call.name for response in responses for call in response.calls)])

    async def _notify(self, inputs: PromptInputs, truncations: list[truncation.Truncation]) -> None:
        scope, options = self.scope, self._options
        notices = WorkspaceAlerts(scope.config, self.resources.log, self.resources.alerts)
        await notices.check_workspace(scope.agent)
        is_owner = scope.audience.kind == "owner"
        truncations, sizes = reportable(inputs.files, truncations, is_owner=is_owner)
        if is_owner:
            sizes[truncation.SKILLS] = len(self.skills)
        # While a server is away, the tools that are left say nothing.
        if not self.resources.mcp.is_any_disconnected():
            sizes[truncation.TOOLS] = len(await self.resources.mcp.tools())
        unusual = (
            None if is_owner else str(scope.audience),
            scope.is_subagent,
            self.occasion and self.occasion.kind,
            options.model or self.state.preferences.model,
            bool(options.instructions),
            self._is_downgraded,
            bool(device_message.device_chat(scope)),
        )
        situation = subjects.token(repr(unusual)) if any(unusual) else ORDINARY
        await notices.report_truncations(scope.agent, truncations, sizes, situation)

    @cached_property
    def _has_lost_workspace(self) -> bool:
        return WorkspaceRecord(self.config, self.scope.config.home, self.scope.agent).has_vanished

    @cached_property
    def _agent_folders(self) -> Folders:
        return Folders(self.config.workspace(self.scope.config.home, self.scope.agent))

    @cached_property
    def _tool_notes(self) -> WorkspaceFile:
        return read_file(self._agent_folders, "TOOLS.md")

    def _permitted(self, tools: list[Tool[Any]]) -> list[Tool[Any]]:
        only = self.occasion.tools if self.occasion else None
        return permitted(tools, self.scope, self._tool_notes.front_matter, only)

    def _parent_agent(self) -> str | None:
        return session_keys.split(self.scope.reply_to.chat)[0]

    def _files_for_prompt(self, name: str, begins_turn: bool) -> list[WorkspaceFile]:
        if not (file := self._file_for_prompt(name, begins_turn)):
            return []
        return read_memories(self.folders) if name == "MEMORY.md" else [file]

    def _file_for_prompt(self, name: str, begins_turn: bool) -> WorkspaceFile | None:
        """Reads a workspace file, or returns None if it does not belong in this turn's prompt."""
        scope, is_owner = self.scope, self.scope.audience.kind == "owner"
        if name == "HEARTBEAT.md" and not (self.occasion and self.occasion.kind == "heartbeat"):
            return None
        if name in ("TOOLS.md", "BOOTSTRAP.md") and not is_owner:
            return None
        # A copy of its own agent needs the rules alone. A specialist brings its character and memory.
        is_copy = scope.is_subagent and self._parent_agent() == scope.agent.id
        if (is_copy and name not in ("AGENTS.md", "TOOLS.md")) or (
            (scope.delegation or self.occasion) and name == "BOOTSTRAP.md"
        ):
            return None
        if name == "TOOLS.md":
            return self._tool_notes
        is_agents = name in (*AGENT_FILES, "HEARTBEAT.md")
        file = read_file(self._agent_folders if is_agents else self.folders, name)
        if name == "BOOTSTRAP.md" and file.body:
            conversation = f"{scope.session_key} {self.state.resets}"
            can_bootstrap = begins_turn and any(model.prompt_size == "full" for model in self.settings.models)
            return (
                file
                if claim_bootstrap(scope.config.home, scope.agent, file, conversation, can_bootstrap)
                else None
            )
        return file


def _window(model: ModelSpec) -> int:
    return model.context_window
