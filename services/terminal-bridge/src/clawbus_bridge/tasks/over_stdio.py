"""`clawbus mcp`: a process of the client's, which passes each call to the running bridge."""

from mcp.server.stdio import stdio_server

from clawbus_bridge.tasks.calls import CALL, Caller, Receipt, ToolCall
from clawbus_bridge.tasks.mcp_server import build_server
from clawbus_common.bus.connection import open_log
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.text.i18n import tr

GRACE_SECONDS = 10


async def serve_stdio(config: LiveConfig, caller: Caller) -> None:
    """Serves MCP on standard input and output until the client leaves."""

    async def answer(call: ToolCall) -> Receipt:
        timeout = config.current.terminals.tasks.wait_seconds + GRACE_SECONDS
        try:
            # A connection for each call, since a desktop client starts before the gateway and outlives it.
            async with open_log(config, "mcp") as log:
                return await CALL.call(log, call, timeout=timeout)
        except ClawbusError as error:
            return Receipt(text=str(error), failed=True)
        except BUS_ERRORS as error:
            return Receipt(
                text=tr("The gateway did not take the call ({cause}).", cause=cause_of(error)), failed=True
            )

    server = build_server(answer, lambda _: caller)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
