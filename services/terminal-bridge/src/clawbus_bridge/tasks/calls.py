"""A tool call and its receipt, from HTTP, stdio or an access point. Light, so that `clawbus mcp` starts quickly."""

from typing import Any

from clawbus_common.bus.rpc import Method
from clawbus_common.events.base import Frozen

OWNER = "owner"


class Caller(Frozen):
    name: str
    """Callers with one name and sender share their latest task."""
    sender: str = OWNER
    agent_id: str | None = None


class ToolCall(Frozen):
    caller: Caller
    tool: str
    arguments: dict[str, Any]


class Receipt(Frozen):
    """What the caller is told, in words that can be spoken."""

    text: str
    failed: bool = False


CALL = Method("terminal-bridge", "task", ToolCall, Receipt)
