"""The arguments and output of `clawbus events`, `prompt` and `replay`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clawbus.output import JsonFlag
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

if TYPE_CHECKING:
    from clawbus_common.bus.log import Log
    from clawbus_common.config.live import LiveConfig

KEY_HELP = "A session key, as `clawbus sessions list` shows it."
TIME_HELP = "An ISO date or time, or an age such as 30m, 2h or 7d."
YOUNG_OBJECTS_IN_REPLAY = 50_000


def events(
    session: Annotated[str | None, typer.Option(help=KEY_HELP)] = None,
    agent: Annotated[str | None, typer.Option(metavar="ID", help="Only this agent's events.")] = None,
    types: Annotated[
        list[str] | None,
        typer.Option(
            "--type", metavar="TYPE", help="Such as tool.finished, or tool for all of those. Repeatable."
        ),
    ] = None,
    trace: Annotated[str | None, typer.Option(metavar="ID", help="A trace id, or its start.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help=TIME_HELP)] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new events.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the log, one event a line."""
    from clawbus.history.event_listing import EventFilter, moment, print_events, types_matching
    from clawbus.host.attach import with_log

    async def show(config: "LiveConfig", log: "Log") -> None:
        zone = config.current.timezone
        wanted = EventFilter(
            agent, types_matching(types or ()), trace, moment(since, zone), moment(until, zone)
        )
        await print_events(log, session, wanted, zone, follow=follow, as_json=as_json)

    with_log(show)


def prompt(
    key: Annotated[str, typer.Argument(help=KEY_HELP)],
    at: Annotated[int | None, typer.Option(metavar="SEQ", help="The last request up to this event.")] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Show what changed since the request before.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show a session's last model request, as it was sent."""
    from clawbus.history.sent_prompt import print_prompt
    from clawbus.host.attach import with_log

    with_log(lambda _, log: print_prompt(log, key, at, diff=diff, as_json=as_json))


def replay(
    key: Annotated[str | None, typer.Argument(help=KEY_HELP)] = None,
    every: Annotated[bool, typer.Option("--all", help="Check every session.")] = False,
    file: Annotated[
        Path | None, typer.Option(help="Replay what `clawbus export` wrote. Needs no gateway.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail also where today's code differs.")] = False,
    model: Annotated[
        str | None,
        typer.Option(help="Rerun the turns live in a fork, with this model, and compare. Costs money."),
    ] = None,
    current_workspace: Annotated[
        bool, typer.Option("--current-workspace", help="Rerun them live with today's workspace. Costs money.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Replay recorded turns with no model call and no side effect. Fails where the log is not intact."""
    import asyncio
    import gc

    # A fold makes no cycles, so looking for them often would only cost time.
    gc.set_threshold(YOUNG_OBJECTS_IN_REPLAY)

    from clawbus.history.replay import replay_all, replay_family, replay_file, report

    is_live = model is not None or current_workspace

    async def from_log(config: "LiveConfig", log: "Log") -> bool:
        if key and is_live:
            from clawbus.history.rerun import print_rerun

            return await print_rerun(
                config, log, key, model=model, todays_workspace=current_workspace, as_json=as_json
            )
        zone = None if as_json else config.current.timezone
        replays = replay_family(log, key, zone) if key else replay_all(log)
        return await report(replays, strict=strict, as_json=as_json)

    if [bool(key), every, bool(file)].count(True) != 1:
        raise ClawbusError(tr("Give one of a session key, --all and --file."))
    if is_live and (strict or not key):
        raise ClawbusError(
            tr("--model and --current-workspace rerun one session: give its key, and no --strict.")
        )
    if model == "":
        raise ClawbusError(tr("--model needs a model's name, such as openai/gpt-5-mini."))
    if file:
        zone = None if as_json else datetime.now().astimezone().tzinfo
        passed = asyncio.run(report(replay_file(file, zone), strict=strict, as_json=as_json))
    else:
        from clawbus.host.attach import with_log

        passed = with_log(from_log)
    if not passed:
        raise typer.Exit(1)
