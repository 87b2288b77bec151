"""`memory` and `projects`: what agents share."""

from typing import Annotated

from pydantic import AfterValidator, Field

from clawbus_common.config.sections.base import AgentId, Section, Trimmed
from clawbus_common.text.i18n import tr


def _folder_name(name: str) -> str:
    if len(name) > 64 or not name.replace("-", "").replace("_", "").isalnum():
        raise ValueError(tr("a project's name has up to 64 letters, digits, - and _"))
    return name


ProjectName = Annotated[Trimmed, AfterValidator(_folder_name)]


class Memory(Section):
    shared_writer: AgentId | None = None
    """The agent that may write `memory/shared/`. The default is `main`, or else the default agent."""


class Project(Section):
    agents: list[AgentId] = Field(default_factory=list)
    """The agents that may read and write the project."""
    folder: ProjectName | None = None
    """Puts the project in a folder of this name at the top of the home and of each workspace, and not in
    `projects/<name>`."""
    readers: list[AgentId] = Field(default_factory=list)
    """The agents that may only read the project."""
