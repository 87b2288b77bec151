"""A failure that both a connection and its supervisor must know, without loading the SDK."""

from clawbus_runner.tools.tool import ToolError


class SessionExpired(ToolError):
    """The server turned the call away unread, as one does after its restart."""

    def __init__(self) -> None:
        super().__init__("The MCP server has ended the session, and the call did not run.")
