"""The one set of tools, as the official SDK serves it. Importing this takes a second, so do it on first use."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from clawbus_bridge.tasks.calls import Caller, Receipt, ToolCall

Context = ServerRequestContext[Any]
Answerer = Callable[[ToolCall], Awaitable[Receipt]]


def _schema(required: list[str], **described: str) -> dict[str, Any]:
    """Builds a flat schema of strings, since xiaozhi's servers keep only its type, properties and required."""
    properties = {name: {"type": "string", "description": text} for name, text in described.items()}
    return {"type": "object", "properties": properties, "required": required}


TOOLS = [
    types.Tool(
        name="run_task",
        description="Hands a task to the user's own assistants: research, a report, a document, code. The files "
        "go to the user's desktop or another folder. Tell the user what this returns. If the task is still "
        "running, it goes on by itself: do not start it again. 执行任务，如调研、写报告、生成文件并保存到桌面。",
        input_schema=_schema(
            ["user_input"],
            user_input="The whole request, in the user's own words",
            output_dir="Only if the user names a folder: its path or name, such as Desktop or 桌面",
            language="The user's language, such as 中文 or English",
        ),
    ),
    types.Tool(
        name="task_status",
        description="Says whether a task is done, and gives its result. 查询任务的进度和结果。",
        input_schema=_schema([], task_id="Leave it out for the latest task"),
        annotations=types.ToolAnnotations(read_only_hint=True),
    ),
]


def build_server(answer: Answerer, caller_of: Callable[[Context], Caller]) -> Server[Any]:
    """Returns an MCP server that passes each call to `answer`."""

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=TOOLS)

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        call = ToolCall(caller=caller_of(context), tool=params.name, arguments=params.arguments or {})
        receipt = await answer(call)
        return types.CallToolResult(content=[types.TextContent(text=receipt.text)], is_error=receipt.failed)

    return Server("clawbus", version=version("clawbus"), on_list_tools=list_tools, on_call_tool=call_tool)
