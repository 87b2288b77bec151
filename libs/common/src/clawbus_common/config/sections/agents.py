"""The `agents` section: the list of agents, and the defaults that they inherit."""

from functools import cached_property
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from clawbus_common.config.sections.base import AgentId, Seconds, Section, TimeZone, Trimmed
from clawbus_common.config.sections.budget import AgentBudget
from clawbus_common.config.sections.channels import Mentions
from clawbus_common.config.sections.memory_search import MemorySearch
from clawbus_common.config.sections.models import ModelChoice, ModelExtras, Params
from clawbus_common.config.sections.schedules import Heartbeat
from clawbus_common.config.sections.teams import Subagents
from clawbus_common.config.sections.tools import AgentTools
from clawbus_common.events.session import Thinking
from clawbus_common.events.steering import Verbosity
from clawbus_common.text.i18n import tr


class MemoryFlush(Section):
    enabled: bool = True
    """Give the agent a hidden turn in which to save notes."""


class Compaction(Section):
    enabled: bool = True
    """Summarise old turns when the context is nearly full."""
    model: Trimmed | None = None
    """The model that summarises, if not the agent's own."""
    keep_recent_tokens: PositiveInt = 20_000
    """How much of the latest conversation stays word for word."""
    timeout_seconds: PositiveFloat = 180
    """The seconds that writing a summary may take."""
    memory_flush: MemoryFlush = MemoryFlush()
    """Settings for saving notes before a conversation is summarised."""


class ContextPruning(Section):
    mode: Literal["off", "cache-ttl"] = "cache-ttl"
    """`cache-ttl` shortens old tool results once the provider's cache has lapsed."""
    ttl: Seconds = 300
    """How long that cache lasts, in seconds or as "5m"."""


class Agent(Section):
    id: AgentId
    """The agent's id: up to 64 letters, digits, - and _."""
    default: bool = False
    """This agent gets the messages that no binding matches. If no agent is marked, the first one does."""
    name: str | None = None
    """The agent's name, as people see it."""
    description: str | None = None
    """What the agent is for. The other agents are told this."""
    group_chat: Mentions = Mentions()
    """What counts as a mention of this agent in a group."""
    budget: AgentBudget = AgentBudget()
    """The agent's own spending limits. The overall budget still applies."""
    subagents: Subagents = Subagents()
    """Which agents it may delegate to, and the limits. Overrides `agents.defaults.subagents`."""
    heartbeat: Heartbeat | None = None
    """The agent's own heartbeat settings."""
    workspace: Trimmed | None = None
    """The agent's folder. The default is `workspace/` for the main agent, and `workspace-<id>/` for the others."""
    model: ModelChoice = ModelChoice()
    """The agent's model. Overrides `agents.defaults.model`."""
    params: Params
    """Settings for its model, such as `temperature` and `topP`."""
    tools: AgentTools = AgentTools()
    """Narrows the tools that the top-level `tools` allows, for this agent."""
    thinking_default: Thinking | None = None
    """How hard the agent's model thinks."""
    history_limit: NonNegativeInt | None = None
    """Overrides `agents.defaults.historyLimit`."""
    memory_search: MemorySearch = MemorySearch()
    """Overrides `agents.defaults.memorySearch`."""
    skills: list[Trimmed] | None = None
    """The only skills that this agent gets. Overrides the default list, and `[]` means none."""


class AgentDefaults(Section):
    workspace: Trimmed | None = None
    """The main agent's folder. The default is `workspace/` in the home."""
    model: ModelChoice = ModelChoice()
    """The default model: `provider/id`, an alias, a tier, or `{ primary, fallbacks }`."""
    models: dict[str, ModelExtras] = Field(default_factory=dict)
    """An alias and settings for each model, by its `provider/id`."""
    user_timezone: TimeZone | None = None
    """Your time zone, such as Asia/Shanghai. The default is this machine's."""
    max_concurrent: PositiveInt = 32
    """The most model calls that each runner makes at once. Delegated work gets as many again. Needs a restart."""
    max_steps: PositiveInt = 200
    """The most model calls in one turn."""
    timeout_seconds: PositiveFloat = 48 * 3600
    """The seconds that a turn may take."""
    thinking_default: Thinking | None = None
    """How hard models think, until `/think` changes it."""
    verbose_default: Verbosity = "on"
    """How much a chat is told of tool calls, until `/verbose` changes it."""
    context_tokens: PositiveInt | None = None
    """Keeps the context below this many tokens, even if the model's window is larger."""
    history_limit: NonNegativeInt = 100
    """Once a conversation has 1.5 times this many messages, the older ones are summarised. 0 means no limit."""
    memory_search: MemorySearch = MemorySearch()
    """Search over notes and conversations."""
    subagents: Subagents = Subagents()
    """Which agents an agent may delegate to, and the limits on delegated work."""
    heartbeat: Heartbeat = Heartbeat()
    """Regular checks of HEARTBEAT.md."""
    compaction: Compaction = Compaction()
    """Summaries of long conversations."""
    context_pruning: ContextPruning = ContextPruning()
    """Shortening of old tool results in the prompt."""
    bootstrap_max_chars: PositiveInt = 20_000
    """The most characters of one workspace file that go into the prompt."""
    bootstrap_total_max_chars: PositiveInt = 60_000
    """The most characters of all workspace files together that go into the prompt."""
    skip_bootstrap: bool = False
    """Create no files in workspaces."""
    skills: list[Trimmed] | None = None
    """The only skills that agents get. By default they get all, and `[]` means none."""


class Agents(Section):
    defaults: AgentDefaults = AgentDefaults()
    """The settings that every agent inherits."""
    listed: list[Agent] = Field(default_factory=list, alias="list")
    """The agents. Without any, there is one called `main`."""

    @cached_property
    def all(self) -> list[Agent]:
        return self.listed or [Agent(id="main")]

    @property
    def default(self) -> Agent:
        return next((agent for agent in self.all if agent.default), self.all[0])

    def find(self, agent_id: str) -> Agent | None:
        return next((agent for agent in self.all if agent.id == agent_id.lower()), None)

    def unknown(self, agent_id: str) -> str:
        return tr(
            "There is no agent {agent_id!r}. The agents are: {known}.",
            agent_id=agent_id[:80],
            known=", ".join(a.id for a in self.all),
        )
