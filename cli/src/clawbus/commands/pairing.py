"""The arguments and output of `clawbus pairing`."""

from typing import Annotated

import typer

from clawbus.commands.channels import known_channel
from clawbus.output import JsonFlag, note, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

app = typer.Typer(help="Let in people who have written to a bot.", no_args_is_help=True)


@app.command("list")
def list_requests(
    channel: Annotated[str, typer.Argument(help="The channel.")] = "telegram", as_json: JsonFlag = False
) -> None:
    """List those who wait with a pairing code."""
    from clawbus_common.access.pairing import Pairing

    known_channel(channel)
    requests = Pairing(Home.from_environment()).waiting()
    if as_json:
        print_json([request.as_json() for request in requests])
        return
    for request in requests:
        to, until = request.chat, request.expires.astimezone()
        print(
            tr(
                "{code}  {channel}:{sender}  to the bot {account}, until {until:%H:%M}",
                code=request.code,
                channel=to.channel,
                sender=request.sender,
                account=to.account,
                until=until,
            )
        )
    if not requests:
        print(tr("Nobody is waiting. A stranger gets a code by writing to a bot while the gateway runs."))


@app.command()
def approve(
    words: Annotated[list[str], typer.Argument(metavar="[CHANNEL] CODE", help="As the bot gave it.")],
    owner: Annotated[bool, typer.Option("--owner", help="It is you: give them all that is yours.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let someone write to that bot in private. It holds at once in a running gateway."""
    from clawbus_common.access.pairing import Pairing

    if len(words) > 2:
        raise ClawbusError(tr("Give one code: `clawbus pairing approve telegram CODE`."))
    if len(words) == 2:
        known_channel(words[0])
    admission = Pairing(Home.from_environment()).approve(words[-1], as_owner=owner)
    request, person = admission.request, admission.request.person
    if as_json:
        print_json(admission.as_json())
    elif owner:
        print(tr("{person} is the owner, and may write to the bot now.", person=person))
    else:
        print(
            tr(
                "{person} may now write to the bot {account} in private, as a guest.",
                person=person,
                account=request.chat.account,
            )
        )
    for former in admission.former_owners:
        note(
            tr(
                "{former} was the owner, and is now a guest. If it is yours, add it to "
                "commands.ownerAllowFrom.",
                former=former,
            )
        )
    if not admission.owners:
        note(
            tr(
                "There is no owner yet. If this is you: clawbus channels add telegram --owner {sender}",
                sender=request.sender,
            )
        )
