"""The arguments and output of `clawbus projects`."""

import re
from typing import Annotated, Any

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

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
        print(tr("The project {name} is in {folder}.", name=name, folder=project["folder"]))
        members = ", ".join(project["agents"]) or tr("no agent yet")
        print(tr("It is projects/{name}/ to: {members}.", name=name, members=members))


@app.command("list")
def list_projects(as_json: JsonFlag = False) -> None:
    """List the projects, and who may write and read each."""
    projects = list(_summaries(Home.from_environment()).values())
    if as_json:
        print_json(projects)
        return
    for project in projects:
        print(harmless(tr("{name}\n  folder   {folder}", name=project["name"], folder=project["folder"])))
        if project["agents"]:
            print(tr("  agents   {agents}", agents=", ".join(project["agents"])))
        if project["readers"]:
            print(tr("  readers  {readers}", readers=", ".join(project["readers"])))
    if not projects:
        note(tr("There are no projects yet. Make one with `clawbus projects new NAME`."))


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
