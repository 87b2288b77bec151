"""The arguments and output of `clawbus export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from clawbus.commands.history import KEY_HELP
from clawbus.output import JsonFlag, harmless, print_json
from clawbus_common.text.i18n import tr


class Format(StrEnum):
    events = "events"
    openclaw = "openclaw"
    markdown = "markdown"


def export(
    key: Annotated[str, typer.Argument(help=KEY_HELP)],
    out: Annotated[Path, typer.Option("--out", "-o", dir_okay=False, help="The file to write.")],
    form: Annotated[
        Format, typer.Option("--format", help="`replay --file` reads events, which hold everything.")
    ] = Format.events,
    as_json: JsonFlag = False,
) -> None:
    """Write a session to a file: as events to replay, as OpenClaw's transcript, or as Markdown."""
    from clawbus.history.export import export_session
    from clawbus.host.attach import with_log

    with_log(lambda config, log: export_session(log, key, form, out, config.current.timezone))
    if as_json:
        print_json({"key": key, "format": form, "out": str(out)})
    else:
        print(harmless(tr("Wrote {key} to {out}.", key=key, out=out)))
