"""The arguments and output of `clawbus logs`."""

from contextlib import suppress
from typing import Annotated

import typer

from clawbus.output import english_for_programs, harmless, note, print_json
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr


def logs(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing until Ctrl-C.")] = False,
    lines: Annotated[
        int, typer.Option("--lines", "-n", "--limit", min=0, max=10**9, help="How many of the last lines.")
    ] = 200,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one {line} a line.", callback=english_for_programs)
    ] = False,
) -> None:
    """Show the gateway's warnings, errors and starts. It need not be running. For turns, see `events`."""
    from clawbus.host.log_file import read_lines

    home = Home.from_environment()
    if not home.gateway_log.exists():
        note(
            tr(
                "Nothing is in {gateway_log} yet. Start a gateway with `clawbus gateway start`.",
                gateway_log=home.gateway_log,
            )
        )
    with suppress(KeyboardInterrupt):
        for line in read_lines(home, lines, follow=follow):
            if as_json:
                print_json({"line": line})
            else:
                print(harmless(line), flush=True)
