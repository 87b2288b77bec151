"""Makes a project: a folder that the agents named for it share."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from clawbus_common.config.editing import editing
from clawbus_common.config.sections.memory import ProjectName
from clawbus_common.errors import ClawbusError
from clawbus_common.home import durable
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

FILES = ("project_memory.md", "tasks.md", "architecture.md", "decisions.md", "progress.md", "risks.md")


def project_folder(home: Home, name: str) -> Path:
    return home.root / "projects" / name


def make_project(home: Home, name: str, agent_ids: Sequence[str] = ()) -> str:
    """Gives the name as the config has it. For a project that exists, it adds missing files and agents."""
    try:
        name = TypeAdapter[str](ProjectName).validate_python(name)
    except ValidationError:
        raise ClawbusError(
            tr("{name!r} cannot name a project. Use up to 64 letters, digits, - and _.", name=name[:80])
        ) from None
    with editing(home) as edit:
        config = edit.loaded().config
        members = list(config.projects[name].agents) if name in config.projects else []
        wanted = [] if agent_ids or name in config.projects else [config.agents.default.id]
        for agent_id in agent_ids:
            if not (agent := config.agents.find(agent_id.lower())):
                raise ClawbusError(config.agents.unknown(agent_id))
            wanted.append(agent.id)
        for agent_id in wanted:
            if agent_id not in members:
                edit.append(("projects", name, "agents"), agent_id)
        _write_missing(project_folder(home, name), config.language)
    return name


def _write_missing(folder: Path, language: str) -> None:
    durable.make_folder(folder)
    for name in FILES:
        template = (
            files("clawbus.setup")
            .joinpath("templates", "project", language, name)
            .read_text(encoding="utf-8")
        )
        durable.create(folder / name, template.format(name=folder.name))
