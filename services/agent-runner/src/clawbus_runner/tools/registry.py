"""The built-in tools."""

from typing import Any

from clawbus_runner.tools.builtin import delegation, files, sessions, web
from clawbus_runner.tools.builtin.cron import CRON
from clawbus_runner.tools.builtin.exec import EXEC, PROCESS
from clawbus_runner.tools.builtin.gateway import GATEWAY
from clawbus_runner.tools.builtin.memory import MEMORY_GET, MEMORY_SEARCH
from clawbus_runner.tools.builtin.message import MESSAGE
from clawbus_runner.tools.builtin.patch import APPLY_PATCH
from clawbus_runner.tools.builtin.session_status import SESSION_STATUS
from clawbus_runner.tools.tool import Tool

_ALL: list[Tool[Any]] = [
    files.READ,
    files.WRITE,
    files.EDIT,
    APPLY_PATCH,
    EXEC,
    PROCESS,
    web.WEB_FETCH,
    web.WEB_SEARCH,
    MEMORY_SEARCH,
    MEMORY_GET,
    delegation.SPAWN,
    delegation.SEND,
    delegation.PIPELINE,
    sessions.SUBAGENTS,
    sessions.LIST,
    sessions.HISTORY,
    SESSION_STATUS,
    MESSAGE,
    CRON,
    GATEWAY,
]
TOOLS = {tool.name: tool for tool in _ALL}
