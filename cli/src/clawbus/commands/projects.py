"""`clawbus projects`."""

import re
from typing import Annotated, Any

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.home.paths import Home

app = typer.Typer(help="Folders that several agents work in.", no_args_is_help=True)


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="Letters, digits, - and _.")],
    agents: Annotated[str, typer.Option(help="Who works on it, as a,b. Without it, the default agent.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Make a project with its six files. Nothing that exists is overwritten."""
    from clawbus.setup.projects import make_project

    home = Home.from_environment()
    name = make_project(home, name, re.findall(r"[^,\uff0c\s]+", agents))
    project = _summaries(home)[name]
    if as_json:
        print_json(project)
    else:
        print(f"The project {name} is in {project['folder']}.")
        print(f"It is projects/{name}/ to: {', '.join(project['agents']) or 'no agent yet'}.")


@app.command("list")
def list_projects(as_json: JsonFlag = False) -> None:
    """List the projects, and who may write and read each."""
    projects = list(_summaries(Home.from_environment()).values())
    if as_json:
        print_json(projects)
        return
    for project in projects:
        print(harmless(f"{project['name']}\n  folder   {project['folder']}"))
        for role in ("agents", "readers"):
            if project[role]:
                print(f"  {role:8} {', '.join(project[role])}")
    if not projects:
        note("There are no projects yet. Make one with `clawbus projects new NAME`.")


def _summaries(home: Home) -> dict[str, dict[str, Any]]:
    from clawbus.setup.projects import project_folder
    from clawbus_common.config.loading import load

    return {
        name: {
            "name": name,
            "folder": str(project_folder(home, name)),
            "agents": each.agents,
            "readers": each.readers,
        }
        for name, each in load(home).config.projects.items()
    }
