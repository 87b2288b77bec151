"""The arguments and output of `clawbus dashboard`."""

from typing import Annotated

import typer

NoOpenFlag = Annotated[bool, typer.Option("--no-open", help="Only print the link.")]


def dashboard(no_open: NoOpenFlag = False) -> None:
    """Print and open a link that signs a browser in to the dashboard."""
    from clawbus.host.attach import with_log
    from clawbus.reports.dashboard_link import offer_link

    with_log(lambda config, log: offer_link(config, log, open_browser=not no_open))
