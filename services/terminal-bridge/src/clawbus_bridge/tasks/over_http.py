"""`/mcp`: streamable HTTP. It keeps no session, so a client goes on through a restart."""

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from clawbus_bridge.tasks.calls import Caller
from clawbus_bridge.tasks.mcp_server import Answerer, Context, build_server


def session_manager(answer: Answerer) -> StreamableHTTPSessionManager:
    return StreamableHTTPSessionManager(build_server(answer, _caller), json_response=True, stateless=True)


def _caller(context: Context) -> Caller:
    return Caller(name=f"http:{context.request.query_params.get('caller', '') if context.request else ''}")
