"""The `clawbus` command. Each command imports what it needs when it runs, so that starting is quick."""

import io
import sys
from typing import Annotated

import typer

from clawbus.commands import (
    agents,
    backup,
    channels,
    chat,
    config,
    cost,
    cron,
    dashboard,
    devices,
    doctor,
    export,
    forget,
    fork,
    gateway,
    history,
    importing,
    logs,
    mcp,
    memory,
    pairing,
    projects,
    service,
    sessions,
    setup,
    skills,
    sql,
)
from clawbus.commands.examples import EXAMPLES_HEADING, add_examples
from clawbus.commands.help_texts import may_show_help, translate_help
from clawbus.language import speak_home_language
from clawbus.output import error_text, harmless
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

app = typer.Typer(
    help="A self-hosted team of AI assistants whose every step is in a replayable log.",
    no_args_is_help=True,
    # Importing rich to lay out the help would take longer than all the rest.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    pretty_exceptions_enable=False,
)
app.command()(setup.init)
app.command()(setup.start)
app.command()(chat.chat)
app.command()(mcp.mcp)
app.add_typer(gateway.app, name="gateway")
app.command()(logs.logs)
app.add_typer(config.app, name="config")
app.command()(doctor.doctor)
app.command()(backup.backup)
app.command()(backup.restore)
app.add_typer(importing.app, name="import")
app.add_typer(agents.app, name="agents")
app.add_typer(cron.app, name="cron")
app.add_typer(channels.app, name="channels")
app.add_typer(pairing.app, name="pairing")
app.add_typer(devices.app, name="devices")
app.add_typer(skills.app, name="skills")
app.add_typer(memory.app, name="memory")
app.add_typer(sessions.app, name="sessions")
app.command()(cost.cost)
app.command()(history.events)
app.command()(history.prompt)
app.command()(history.replay)
app.command()(fork.fork)
app.command()(export.export)
app.command()(sql.sql)
app.command()(dashboard.dashboard)
app.command()(sessions.rebuild)
app.command()(forget.forget)
app.add_typer(projects.app, name="projects")
app.add_typer(service.app, name="service")


@app.callback(invoke_without_command=True)
def options(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if show_version:
        from importlib.metadata import version

        print(version("clawbus"))
        raise typer.Exit


def main() -> None:
    """Runs the command line, and prints an expected error without a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    speak_home_language()
    command = typer.main.get_command(app)
    heading = EXAMPLES_HEADING
    if may_show_help(command, sys.argv[1:]):
        translate_help(command)
        heading = tr(EXAMPLES_HEADING)
    add_examples(command, heading)
    try:
        command(prog_name="clawbus")
    except (ClawbusError, OSError) as error:
        sys.exit(harmless(tr("Error: {error}", error=error_text(error))))
