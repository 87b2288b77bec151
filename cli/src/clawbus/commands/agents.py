"""The arguments and output of `clawbus agents`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from clawbus.commands.channels import read_token
from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

if TYPE_CHECKING:
    from clawbus_common.config.schema import Config
    from clawbus_common.config.sections.agents import Agent

app = typer.Typer(help="Manage the team. Changes hold at once in a running gateway.", no_args_is_help=True)

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="Letters, digits, - and _.")]


@app.command()
def add(
    agent_id: IdArgument,
    model: Annotated[str | None, typer.Option(help="provider/id. Without it, the default model.")] = None,
    bot_token: Annotated[
        str | None, typer.Option(help="The token of its own Telegram bot, or - to type or pipe it in.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="What it calls itself.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Add an agent, with its workspace and, given a token, its own bot. One that exists gets just the bot."""
    from clawbus.setup.agents import add_agent

    if bot_token == "-":
        bot_token = read_token()
    home = Home.from_environment()
    config, agent = add_agent(home, agent_id, name=name, model=model, bot_token=bot_token)
    summary = _summary(config, home, agent)
    if as_json:
        print_json(summary)
    else:
        print(
            tr(
                "{agent_id} is ready, with the model {model} and the workspace {workspace}.",
                agent_id=agent.id,
                model=summary["model"],
                workspace=summary["workspace"],
            )
        )
        command = f"clawbus chat --agent {agent.id}"
        print(
            tr("Talk to it with `{command}` or its bot.", command=command)
            if bot_token
            else tr("Talk to it with `{command}`.", command=command)
        )
    if bot_token:
        note(tr("The token is saved in {env_file}.", env_file=home.env_file))
        if not config.channels.telegram.enabled:
            note(tr("The bot stays off while channels.telegram.enabled is false."))
        elif not config.owners:
            note(
                tr(
                    "There is no owner yet. Write to the bot, then run `clawbus pairing approve CODE "
                    "--owner`."
                )
            )


@app.command("list")
def list_agents(as_json: JsonFlag = False) -> None:
    """List the agents, with their models, workspaces and bindings."""
    from clawbus_common.config.loading import load

    home = Home.from_environment()
    config = load(home).config
    summaries = [_summary(config, home, agent) for agent in config.agents.all]
    if as_json:
        print_json(summaries)
        return
    for agent in summaries:
        labels = ", ".join(filter(None, [agent["name"], tr("default") if agent["default"] else None]))
        print(harmless(f"{agent['id']} ({labels})" if labels else agent["id"]))
        print(
            harmless(
                tr(
                    "  model      {model}\n  workspace  {workspace}",
                    model=agent["model"],
                    workspace=agent["workspace"],
                )
            )
        )
        for match in agent["bindings"]:
            peer = match.get("peer", {})
            words = [match["channel"], match.get("accountId"), peer.get("kind"), peer.get("id")]
            chat = " ".join(filter(None, words))
            print(harmless(tr("  bound to   {chat}", chat=chat)))


@app.command()
def remove(agent_id: IdArgument, as_json: JsonFlag = False) -> None:
    """Remove an agent, its bindings and its own bot. Its files and its history stay."""
    from clawbus.setup.agents import remove_agent

    home = Home.from_environment()
    before, after, agent = remove_agent(home, agent_id)
    summary = _summary(before, home, agent)
    if as_json:
        print_json(summary)
    else:
        print(
            tr(
                "Removed {agent_id}. Its files stay in {workspace}.",
                agent_id=agent.id,
                workspace=summary["workspace"],
            )
        )
    if agent.id in before.channels.telegram.bots.keys() - after.channels.telegram.bots.keys():
        note(tr("Its bot is no longer in the config. The token stays in {env_file}.", env_file=home.env_file))
    elif summary["default"] or summary["bindings"]:
        note(
            tr(
                "Messages that no other binding matches now go to {default_id}.",
                default_id=after.agents.default.id,
            )
        )


@app.command("new-workspace")
def new_workspace(agent_id: IdArgument) -> None:
    """Start an agent afresh from templates, if its workspace has vanished. No file is overwritten."""
    from clawbus_common.config.loading import load
    from clawbus_runner.public import make_workspace

    home = Home.from_environment()
    config = load(home).config
    if not (agent := config.agents.find(agent_id)):
        raise ClawbusError(config.agents.unknown(agent_id))
    make_workspace(config, home, agent)
    print(
        tr(
            "The workspace of {agent_id} is ready in {workspace}.",
            agent_id=agent.id,
            workspace=config.workspace(home, agent),
        )
    )


def _summary(config: "Config", home: Home, agent: "Agent") -> dict[str, Any]:
    return {
        "id": agent.id,
        "name": agent.name,
        "default": agent.id == config.agents.default.id,
        "model": config.model_chain(agent)[0],
        "workspace": str(config.workspace(home, agent)),
        "bindings": [
            binding.match.model_dump(by_alias=True, exclude_none=True)
            for binding in config.bindings
            if binding.agent_id == agent.id
        ],
    }
