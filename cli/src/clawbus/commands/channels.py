"""The arguments and output of `clawbus channels`."""

import sys
from typing import Annotated

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

app = typer.Typer(help="Connect Telegram bots, and see how they are.", no_args_is_help=True)


def known_channel(name: str) -> None:
    """Raises unless a channel has this name."""
    if name.lower() != "telegram":
        raise ClawbusError(tr("There is no channel {name!r}. The only one is telegram.", name=name[:40]))


def read_token() -> str:
    """Reads a bot token from a hidden prompt, or from a pipe."""
    return (
        typer.prompt(tr("The token from @BotFather"), hide_input=True, err=True)
        if sys.stdin.isatty()
        else sys.stdin.read()
    )


@app.command()
def add(
    channel: Annotated[str, typer.Argument(help="telegram")],
    token: Annotated[
        str | None, typer.Option("--token", "--bot-token", help="From @BotFather, or - to pipe it in.")
    ] = None,
    owner: Annotated[
        str | None, typer.Option(help="Your numeric Telegram id. Without it, you get a link to open.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="Make it this agent's own bot.")] = None,
    proxy: Annotated[str | None, typer.Option(help="http://host:port or socks5://host:port.")] = None,
    api_root: Annotated[str | None, typer.Option(help="A Bot API server of your own.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Take the place of another bot.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check a bot's token, save it in .env and pair you as the owner. No gateway needs to run."""
    from clawbus.setup.telegram_bot import BotRequest, add_telegram

    known_channel(channel)
    if token == "-" or (token is None and sys.stdin.isatty() and not owner):
        token = read_token()
    home = Home.from_environment()
    added = add_telegram(home, BotRequest(token and token.strip(), owner, agent, proxy, api_root, replace))
    if as_json:
        print_json(
            {"accountId": added.account, "name": added.name, "owners": added.owners, "link": added.link}
        )
        return
    print(harmless(tr("{name} works, and is the account {account}.", name=added.name, account=added.account)))
    if token:
        note(tr("The token is saved in {env_file}.", env_file=home.env_file))
    if added.link:
        print(tr("To become its owner, open this link within a day and press Start. Show it to nobody else."))
        print(harmless(f"  {added.link}"))
    else:
        print(tr("Its owner is {owners}.", owners=", ".join(added.owners)))
    print(tr("It answers while the gateway runs: `clawbus gateway start`."))


@app.command()
def status(as_json: JsonFlag = False) -> None:
    """Show each bot's state, any cause of failure, and the replies that have not arrived."""
    import asyncio

    from clawbus.reports.channel_status import gather_status, lines_of
    from clawbus_common.config.live import LiveConfig

    accounts = asyncio.run(gather_status(LiveConfig(Home.from_environment())))
    if as_json:
        print_json([account.model_dump(by_alias=True) for account in accounts])
        return
    for account in accounts:
        print(harmless("\n  ".join(lines_of(account))))
    if not accounts:
        print(tr("There is no bot yet. Add one with `clawbus channels add telegram`."))
