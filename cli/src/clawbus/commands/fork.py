"""The arguments and output of `clawbus fork`."""

from typing import Annotated

import typer

from clawbus.output import JsonFlag, note, print_json
from clawbus_common.text.i18n import tr


def fork(
    key: Annotated[str, typer.Argument(help="A session key, as `clawbus sessions list` shows it.")],
    at: Annotated[
        int | None,
        typer.Option(metavar="SEQ", help="The last event to keep, from `clawbus events`. By default, all."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Start a new session that goes on from a point in this one. The original stays as it is."""
    from clawbus.host.attach import with_log
    from clawbus_common.history import forks

    forked = with_log(lambda _, log: forks.fork(log, key, at))
    if as_json:
        print_json({"key": forked})
    else:
        print(forked, flush=True)
        note(tr("Go on with: clawbus chat --session {forked}", forked=forked))
