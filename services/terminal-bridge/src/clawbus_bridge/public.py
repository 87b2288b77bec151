"""What the command line may use of the terminal bridge. Whatever is slow to import is imported when it is called."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from clawbus_bridge.http.address import address
from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig

if TYPE_CHECKING:
    from clawbus_common.runtime.service import Service

__all__ = ["DashboardLink", "address", "load_serve", "new_dashboard_link", "serve_mcp"]


class DashboardLink(NamedTuple):
    """Where the bridge listens, and a code that signs one browser in within `minutes`."""

    host: str
    port: int
    code: str
    minutes: int


def load_serve() -> Callable[["Service"], Awaitable[None]]:
    """Imports the service, and returns its `serve`. It is slow, so a gateway does it while its broker starts."""
    from clawbus_bridge.service import serve

    return serve


async def new_dashboard_link(log: Log) -> DashboardLink:
    """Asks the running bridge for a one-time sign-in code."""
    from clawbus_bridge.dashboard.sign_in import LINK_MINUTES, NEW_LINK, SignInLinkRequest

    link = await NEW_LINK.call(log, SignInLinkRequest())
    return DashboardLink(link.host, link.port, link.code, LINK_MINUTES)


async def serve_mcp(config: LiveConfig, caller: str, agent_id: str | None) -> None:
    """Serves the task tools over MCP on standard input and output, until the client leaves."""
    from clawbus_bridge.tasks.calls import Caller
    from clawbus_bridge.tasks.over_stdio import serve_stdio

    await serve_stdio(config, Caller(name=f"stdio:{caller}", agent_id=agent_id))
