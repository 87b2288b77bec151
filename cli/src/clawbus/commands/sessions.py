"""The arguments and output of `clawbus sessions` and `rebuild`."""

from typing import TYPE_CHECKING, Annotated

import typer

from clawbus.output import JsonFlag, harmless, note, padded, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

if TYPE_CHECKING:
    from clawbus_common.contracts.memory import SessionSummary

app = typer.Typer(help="Look at conversations.", no_args_is_help=True)


@app.command("list")
def list_sessions(
    agent: Annotated[str | None, typer.Option(help="Only this agent's sessions.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the sessions, the most recently active first."""
    from pydantic.alias_generators import to_camel

    from clawbus.host.attach import with_log
    from clawbus_common.bus.log import Log
    from clawbus_common.config.live import LiveConfig
    from clawbus_common.contracts.memory import SessionSummary, all_sessions

    async def find(config: LiveConfig, log: Log) -> list[SessionSummary]:
        wanted = None if agent is None else agent.lower()
        found = await all_sessions(log, wanted)
        # An agent that has left the config still has its sessions.
        known = [each.id for each in config.current.agents.all]
        if wanted is not None and not found and wanted not in known:
            raise ClawbusError(
                tr(
                    "There is no agent {agent!r}. The agents are: {known}.",
                    agent=agent,
                    known=", ".join(known),
                )
            )
        return found

    sessions = with_log(find)
    if as_json:
        print_json([{to_camel(name): value for name, value in session} for session in sessions])
    elif sessions:
        _print_table(sessions)
    else:
        note(tr("There are no sessions yet. Start one with `clawbus chat`."))


def _print_table(sessions: "list[SessionSummary]") -> None:
    """Prints the sessions.

    The key comes last and is never cut or wrapped, since people copy it into other commands.
    """
    width = max(len("AUDIENCE"), *(len(session.audience or "") for session in sessions))
    row = f"{{:16}}  {{:>8}}  {{:>11}}  {{:>10}}  {{:{width}}}  {{}}".format
    updated, messages, read, written, audience, key = tr(
        "UPDATED|MESSAGES|TOKENS IN|TOKENS OUT|AUDIENCE|KEY"
    ).split("|")
    numbers = (padded(*each, right=True) for each in ((messages, 8), (read, 11), (written, 10)))
    print(padded(updated, 16), *numbers, padded(audience, width), key, sep="  ")
    for session in sessions:
        updated = f"{session.updated_at.astimezone():%Y-%m-%d %H:%M}"
        counts = (f"{count:,}" for count in (session.messages, session.input_tokens, session.output_tokens))
        print(harmless(row(updated, *counts, session.audience or "", session.key)))


def rebuild(as_json: JsonFlag = False) -> None:
    """Make the session tables anew from the log. Turns go on meanwhile."""
    from clawbus.host.attach import with_log
    from clawbus_common.contracts.memory import CATCH_UP_SECONDS, REBUILD, RebuildRequest

    counts = with_log(lambda _, log: REBUILD.call(log, RebuildRequest(), timeout=CATCH_UP_SECONDS))
    if as_json:
        print_json(
            {"sessions": counts.sessions, "messages": counts.messages, "modelCalls": counts.model_calls}
        )
    else:
        print(
            tr(
                "Rebuilt from the log. Sessions: {sessions:,}, messages: {messages:,}, model "
                "calls: {model_calls:,}.",
                sessions=counts.sessions,
                messages=counts.messages,
                model_calls=counts.model_calls,
            )
        )
