"""The arguments and output of `clawbus import`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus.terminal import Terminal
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

app = typer.Typer(help="Move in from another assistant.", no_args_is_help=True)


@app.command()
def openclaw(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="OpenClaw's state folder, or a copy of it.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report what would come, and write nothing.")
    ] = False,
    grant: Annotated[
        bool | None,
        typer.Option(
            "--grant/--no-grant", help="Answer the offer of the keys and hosts that skills and jobs need."
        ),
    ] = None,
    own_group: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Mark this group as your own. It may be repeated.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Bring over config, secrets, workspaces, skills, schedules and conversations. DIR is never changed."""
    import asyncio
    from dataclasses import asdict

    from pydantic.alias_generators import to_camel

    from clawbus.openclaw_import.offers import Answers
    from clawbus.openclaw_import.steps import import_openclaw
    from clawbus_common.home.paths import Home

    terminal = Terminal()
    answers = Answers(grant, own_group or (), terminal.confirm if terminal.can_ask and not as_json else None)
    try:
        report = asyncio.run(
            import_openclaw(folder, Home.from_environment(), dry_run, _show_progress, answers)
        )
    except KeyboardInterrupt:
        raise ClawbusError(tr("The import was interrupted. Run it again to go on.")) from None
    except OSError as error:
        raise ClawbusError(
            tr("The import stopped: {error}. Mend that, and run it again to go on.", error=error)
        ) from None
    if as_json:
        print_json({to_camel(name): value for name, value in asdict(report).items()})
    else:
        print(harmless(report.text()))


def _show_progress(step: str, done: int, total: int) -> None:
    """Shows progress: one line that changes in a terminal, or a line for each tenth elsewhere."""
    if not done or not total:
        return
    line = tr("{step}: {done:,} of {total:,}", step=step, done=done, total=total)
    if sys.stderr.isatty():
        print(f"\r{line}", end="\n" if done == total else "", file=sys.stderr, flush=True)
    elif done == total or (total > 20 and done * 10 // total > (done - 1) * 10 // total):
        note(line)
