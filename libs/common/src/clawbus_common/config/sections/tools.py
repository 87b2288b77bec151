"""`tools`, for all agents and for one."""

from typing import Literal

from pydantic import Field

from clawbus_common.config.sections.base import Section, Trimmed
from clawbus_common.config.sections.exec import Exec
from clawbus_common.config.sections.teams import AgentToAgent, Sessions, SubagentTools
from clawbus_common.config.sections.web import Web


class AgentTools(Section):
    profile: Literal["minimal", "coding", "messaging", "full"] | None = None
    """The set of tools to start from. The default is all of them."""
    allow: list[Trimmed] = Field(default_factory=list)
    """Allow only these tools or groups, such as `group:fs`."""
    also_allow: list[Trimmed] = Field(default_factory=list)
    """Tools or groups to add to the profile."""
    deny: list[Trimmed] = Field(default_factory=list)
    """Never allow these tools or groups. This wins over the other keys."""
    exec: Exec = Exec()
    """How shell commands are run."""


class Tools(AgentTools):
    web: Web = Web()
    """Fetching and searching the web."""
    agent_to_agent: AgentToAgent = AgentToAgent()
    """Messages between agents."""
    sessions: Sessions = Sessions()
    """Which sessions an agent sees."""
    subagents: SubagentTools = SubagentTools()
    """What sub-agents may use."""
