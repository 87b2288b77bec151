"""`tools`, for all agents and for one."""

from typing import Literal

from pydantic import Field

from clawbus_common.config.sections.base import Section, Trimmed
from clawbus_common.config.sections.exec import Exec
from clawbus_common.config.sections.teams import AgentToAgent, Sessions, SubagentTools
from clawbus_common.config.sections.web import Web


class AgentTools(Section):
    profile: Literal["minimal", "coding", "messaging", "full"] | None = None
    """The set of tools to start from. Unset, all."""
    allow: list[Trimmed] = Field(default_factory=list)
    """Only these tools or groups, such as `group:fs`."""
    also_allow: list[Trimmed] = Field(default_factory=list)
    """Added to the profile."""
    deny: list[Trimmed] = Field(default_factory=list)
    """Never these. It wins over the others."""
    exec: Exec = Exec()
    """Running commands."""


class Tools(AgentTools):
    web: Web = Web()
    """Fetching and searching."""
    agent_to_agent: AgentToAgent = AgentToAgent()
    """Messages between agents."""
    sessions: Sessions = Sessions()
    """Which sessions an agent sees."""
    subagents: SubagentTools = SubagentTools()
    """What sub-agents may use."""
