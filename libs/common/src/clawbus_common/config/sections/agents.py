"""`agents`."""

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
    """The time that a summary may take."""
    memory_flush: MemoryFlush = MemoryFlush()
    """Saving notes before a compaction."""


class ContextPruning(Section):
    mode: Literal["off", "cache-ttl"] = "cache-ttl"
    """`cache-ttl` shortens old tool results once the provider's cache has lapsed."""
    ttl: Seconds = 300
    """How long that cache lasts, in seconds or as "5m"."""


class Agent(Section):
    id: AgentId
    """Up to 64 letters, digits, - and _."""
    default: bool = False
    """It gets what no binding claims. If no agent is marked, the first does."""
    name: str | None = None
    """What people call it."""
    description: str | None = None
    """What it is for, as its colleagues are told."""
    group_chat: Mentions = Mentions()
    """What calls it in a group."""
    budget: AgentBudget = AgentBudget()
    """Its own limits, within the overall budget."""
    subagents: Subagents = Subagents()
    """Whom it may hire, over the defaults."""
    heartbeat: Heartbeat | None = None
    """Its own heartbeat."""
    workspace: Trimmed | None = None
    """Its folder. Unset, `workspace/` for the main agent and `workspace-<id>/` for the others."""
    model: ModelChoice = ModelChoice()
    """Its model, if not the default one."""
    params: Params
    """Settings for its model, such as `temperature` and `topP`."""
    tools: AgentTools = AgentTools()
    """Its tools, within those that `tools` allows."""
    thinking_default: Thinking | None = None
    """How hard its model thinks."""
    history_limit: NonNegativeInt | None = None
    """Its own `historyLimit`."""
    memory_search: MemorySearch = MemorySearch()
    """Its own search settings, over the defaults."""
    skills: list[Trimmed] | None = None
    """Only these skills, in the place of the default list. `[]` is none."""


class AgentDefaults(Section):
    workspace: Trimmed | None = None
    """The main agent's folder. Unset, `workspace/` in the home."""
    model: ModelChoice = ModelChoice()
    """A model as `provider/id`, an alias or a tier, or `{ primary, fallbacks }`."""
    models: dict[str, ModelExtras] = Field(default_factory=dict)
    """Aliases and settings, by `provider/id`."""
    user_timezone: TimeZone | None = None
    """Such as Asia/Shanghai. Unset, the host's."""
    max_concurrent: PositiveInt = 32
    """Model calls at once in each runner, and as many again for delegated work. Needs a restart."""
    max_steps: PositiveInt = 200
    """Model calls in one turn."""
    timeout_seconds: PositiveFloat = 48 * 3600
    """The time that a turn may take."""
    thinking_default: Thinking | None = None
    """How hard models think, until `/think` changes it."""
    verbose_default: Verbosity = "on"
    """How much a chat is told of tool calls, until `/verbose` changes it."""
    context_tokens: PositiveInt | None = None
    """A working cap on the context, below the model's window."""
    history_limit: NonNegativeInt = 100
    """Past 1.5 times this many messages, the older ones are summarised. 0 is no limit."""
    memory_search: MemorySearch = MemorySearch()
    """Search over notes and conversations."""
    subagents: Subagents = Subagents()
    """Whom agents may hire, and the limits."""
    heartbeat: Heartbeat = Heartbeat()
    """Regular checks of HEARTBEAT.md."""
    compaction: Compaction = Compaction()
    """Summaries of long conversations."""
    context_pruning: ContextPruning = ContextPruning()
    """Shortening of old tool results in the prompt."""
    bootstrap_max_chars: PositiveInt = 20_000
    """Characters of one workspace file in the prompt."""
    bootstrap_total_max_chars: PositiveInt = 60_000
    """Characters of all workspace files in the prompt."""
    skip_bootstrap: bool = False
    """Create no files in workspaces."""
    skills: list[Trimmed] | None = None
    """Only these skills. Unset, all; `[]` is none."""


class Agents(Section):
    defaults: AgentDefaults = AgentDefaults()
    """What each agent inherits."""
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
