"""Which calls of one response may run together."""

import json
import posixpath
from collections.abc import Collection, Sequence

from clawbus_common.events import file_calls
from clawbus_common.events.session import ToolCall

WRITERS = file_calls.WRITERS
DELEGATING = ("sessions_spawn", "pipeline")
FILE_TOOLS = ("read", *WRITERS)


def runnable(calls: Sequence[ToolCall], finished: Collection[str]) -> list[ToolCall]:
    """Returns the unfinished calls that depend on no earlier one."""
    open_calls = [call for call in calls if call.id not in finished]
    return [
        call
        for index, call in enumerate(open_calls)
        if not any(_depends(call, earlier) for earlier in open_calls[:index])
    ]


def _depends(call: ToolCall, earlier: ToolCall) -> bool:
    if call.name in FILE_TOOLS and earlier.name in FILE_TOOLS:
        return (call.name in WRITERS or earlier.name in WRITERS) and _may_share_a_file(call, earlier)
    # One after the other, so that each sees how many are at work already. They return at once.
    if call.name in DELEGATING:
        return earlier.name in (*DELEGATING, *WRITERS)
    # A command may use any file that was just written. It is taken to make only the files that it names.
    if call.name == "exec":
        return earlier.name in WRITERS
    if call.name not in FILE_TOOLS or earlier.name != "exec":
        return False
    command = _argument(earlier, "command")
    return not command or any(name in command for name in _file_names(call))


def _may_share_a_file(one: ToolCall, other: ToolCall) -> bool:
    ones, others = _file_names(one), _file_names(other)
    return bool(ones & others) or "" in ones | others


def _file_names(call: ToolCall) -> set[str]:
    """Returns each path's last part only, since one file has many spellings and waiting in vain is harmless."""
    return {posixpath.basename(path).lower() for path in file_calls.named_paths(call)} or {""}


def _argument(call: ToolCall, name: str) -> str:
    """Returns a text argument. It is empty if the model spelt it otherwise, which the runner may yet repair."""
    value = json.loads(call.arguments).get(name)
    return value.lower() if isinstance(value, str) else ""
