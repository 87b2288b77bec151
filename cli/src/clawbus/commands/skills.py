"""The arguments and output of `clawbus skills`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus.terminal import Terminal
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

if TYPE_CHECKING:
    from clawbus_common.config.live import LiveConfig
    from clawbus_common.config.sections.agents import Agent

app = typer.Typer(help="Find, install and check skills.", no_args_is_help=True)

ForAgent = Annotated[str | None, typer.Option(help="For this agent alone, and not for all.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace what is there. Local edits are kept as a copy.")
]
GrantFlag = Annotated[
    bool | None,
    typer.Option("--grant/--no-grant", help="Answer the offer of the skill's hosts and keys."),
]


@app.command("list")
def list_skills(
    agent: Annotated[str | None, typer.Option(help="Whose skills. Without it, the default agent's.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List every skill found, and why any of them cannot be used."""
    from clawbus_runner.public import skill_offer, skills_for, ungranted

    config, chosen = _open(agent)
    whose = chosen or config.current.agents.default
    skills = skills_for(config, whose)
    if as_json:
        fields = ("name", "description", "eligible", "reason", "source")
        print_json(
            [
                {name: getattr(s, name) for name in fields}
                | {"path": _printable(s.file), "ungranted": ungranted(s, config, whose)}
                for s in skills
            ]
        )
        return
    for skill in sorted(skills, key=lambda skill: not skill.eligible):
        state, detail = ("ready", _short(skill.description)) if skill.eligible else ("off", skill.reason)
        if access := ungranted(skill, config, whose):
            state, detail = "asks", tr("not granted {access}", access=access)
            if (offer := skill_offer(config, whose, skill)).grants:
                detail = tr("not granted {access}. Run `{command}`", access=access, command=offer.command)
        print(_printable(harmless(f"{state:5}  {skill.source:9}  {skill.name}: {detail}")))


@app.command("grant")
def grant_skill(
    name: str,
    agent: Annotated[str | None, typer.Option(help="Whose skills. Without it, the default agent's.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Let a skill's commands have its keys and reach its hosts without asking."""
    from clawbus_runner.public import accept_offer, skill_offer, skills_for

    config, chosen = _open(agent)
    agents = [chosen] if chosen else [config.current.agents.default, *config.current.agents.all]
    found = [(each, skill) for each in agents for skill in skills_for(config, each) if skill.name == name]
    # Another agent's list of skills may have a shared one that the default agent's leaves out.
    usable = (
        pair
        for pair in found
        if pair[1].eligible and (pair[0] == agents[0] or pair[1].source in ("shared", "extra"))
    )
    if not (pair := next(usable, None)):
        if found and found[0][0] == agents[0]:
            raise ClawbusError(tr("It cannot be used yet: {reason}.", reason=found[0][1].reason))
        raise ClawbusError(
            tr("{agent} has no skill {name!r}. See `clawbus skills list`.", agent=agents[0].id, name=name)
        )
    offer = skill_offer(config, *pair)
    accept_offer(config, offer)
    if as_json:
        print_json(
            {
                "name": name,
                "agent": offer.agent_id,
                "grants": [each.model_dump(exclude_defaults=True) for each in offer.grants],
            }
        )
    else:
        heading = (
            tr("Granted.")
            if offer.grants
            else tr("Nothing was granted, because the skill shows no command that needs it.")
        )
        print(harmless("\n  ".join([heading, *offer.lines()])))


@app.command()
def search(
    query: Annotated[list[str], typer.Argument(help="What the skill should do.")],
    limit: Annotated[int, typer.Option(min=1, max=100)] = 20,
    as_json: JsonFlag = False,
) -> None:
    """Search ClawHub."""
    from clawbus_runner.public import search_skills

    config, _ = _open(None)
    if not (words := " ".join(query).strip()):
        raise ClawbusError(tr("Say what to search for."))
    results = search_skills(config, words, limit)
    if as_json:
        print_json([result.model_dump(by_alias=True) for result in results])
        return
    for result in results:
        about = _short(result.summary or result.display_name or "")
        print(harmless("  ".join(filter(None, [result.reference, result.version, about]))))
    note(tr("Install one with `clawbus skills install NAME`.") if results else tr("The hub found nothing."))


@app.command()
def install(
    source: Annotated[str, typer.Argument(help="A name on ClawHub, a git URL, a folder or a zip file.")],
    agent: ForAgent = None,
    version: Annotated[str | None, typer.Option(help="A version, or a git branch, tag or commit.")] = None,
    path: Annotated[str | None, typer.Option(help="The skill's folder, where there are several.")] = None,
    grant: GrantFlag = None,
    force: Force = False,
    as_json: JsonFlag = False,
) -> None:
    """Install a skill, and offer it the grants that it needs. Nothing in it is run."""
    from clawbus_runner.public import skill_installer

    if not (source := source.strip()):
        raise ClawbusError(tr("Give a name on the hub, a git URL or a folder."))
    config, chosen = _open(agent)

    outcome = skill_installer(config, chosen, Terminal()).install(
        source, version=version, path=path, force=force, grant=grant
    )
    (print_json if as_json else _report)(outcome)


@app.command()
def update(
    name: Annotated[str | None, typer.Argument(help="Without it, every installed skill.")] = None,
    agent: ForAgent = None,
    grant: GrantFlag = None,
    force: Force = False,
    every: Annotated[bool, typer.Option("--all", hidden=True)] = False,
    as_json: JsonFlag = False,
) -> None:
    """Fetch skills again from where they came."""
    from clawbus_runner.public import skill_installer

    config, chosen = _open(agent)
    if grant and not name:
        raise ClawbusError(tr("--grant needs the name of a skill, so that you know what you are granting."))
    owners = [chosen] if chosen or name else [None, *config.current.agents.all]
    outcomes = []
    for installer in (skill_installer(config, owner, Terminal()) for owner in owners):
        for each in [name] if name else installer.names():
            try:
                outcomes.append(installer.update(each, force=force, grant=grant))
            except ClawbusError as error:
                outcomes.append({"name": each, "status": "failed", "error": str(error)})
                note(
                    tr("Error: {error}", error=error)
                    if name
                    else tr("Error: {name}: {error}", name=each, error=error)
                )
            else:
                if not as_json:
                    _report(outcomes[-1])
    if as_json:
        print_json(outcomes)
    elif not outcomes:
        note(tr("No skills have been installed."))
    if any("error" in outcome for outcome in outcomes):
        raise typer.Exit(1)


@app.command()
def remove(name: str, agent: ForAgent = None, as_json: JsonFlag = False) -> None:
    """Remove an installed skill, and the grants that came with it."""
    from clawbus_runner.public import skill_installer

    outcome = skill_installer(*_open(agent), Terminal()).remove(name)
    if as_json:
        print_json(outcome)
    else:
        name = outcome["name"]
        print(
            harmless(
                tr("Removed {name} and its grants.", name=name)
                if outcome["grantsRemoved"]
                else tr("Removed {name}.", name=name)
            )
        )


def _open(agent_id: str | None) -> "tuple[LiveConfig, Agent | None]":
    from clawbus_common.config.live import LiveConfig

    config = LiveConfig(Home.from_environment())
    if agent_id is None:
        return config, None
    if not (agent := config.current.agents.find(agent_id)):
        raise ClawbusError(config.current.agents.unknown(agent_id))
    return config, agent


def _report(outcome: dict[str, Any]) -> None:
    title = " ".join(filter(None, [outcome["name"], outcome["version"]]))
    if outcome["status"] == "unchanged":
        print(harmless(tr("{title} is up to date.", title=title)))
    elif outcome["status"] == "installed":
        print(
            harmless(
                tr(
                    "Installed {title} from {source}, in {path}.",
                    title=title,
                    source=outcome["from"],
                    path=outcome["path"],
                )
            )
        )
    else:
        print(
            harmless(
                tr(
                    "Updated {title} from {source}, in {path}.",
                    title=title,
                    source=outcome["from"],
                    path=outcome["path"],
                )
            )
        )
    if outcome["reason"]:
        note(tr("It cannot be used yet: {reason}.", reason=outcome["reason"]))


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 100 else f"{text[:99]}…"


def _printable(text: object) -> str:
    """Makes text safe to print. A folder's name may hold bytes that are not text."""
    return str(text).encode(errors="replace").decode()
