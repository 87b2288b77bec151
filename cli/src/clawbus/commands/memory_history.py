"""The arguments and output of `clawbus memory history`."""

from textwrap import indent
from typing import Annotated

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.text.i18n import tr, translatable

HOW = {
    "write": translatable("{change} by {author}"),
    "edit": translatable("{change} by {author}"),
    "command": translatable("{change} by a command of {author}"),
    "background": translatable("{change} by a background command of {author}, or by hand"),
    "hand": translatable("{change} by hand"),
}


def history(
    path: Annotated[str, typer.Argument(help="Only this file or folder of memory/shared.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Show who changed what in shared memory, the oldest change first."""
    from clawbus.host.attach import with_log
    from clawbus.reports.shared_memory import shared_memory_changes
    from clawbus_common.access.audiences import SHARED

    changes = with_log(lambda config, log: shared_memory_changes(config, log, path))
    if as_json:
        print_json(changes)
        return
    for each in changes:
        how = tr(HOW[each["means"]], change=each["change"], author=each["author"])
        heading = f"{each['time']:%Y-%m-%d %H:%M:%S}  {each['path']}  {how}"
        print(harmless(f"{heading}\n{indent(each['diff'], '    ')}\n"))
    if not changes:
        note(tr("No change to {path} has been recorded.", path=path or SHARED))
