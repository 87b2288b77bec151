"""Has the changes that a tool call makes to shared memory put down to its agent."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

from clawbus_common.access.audiences import shared_folder
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.contracts.memory import NOTE_CHANGES, Nothing
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.home.files import FileRefused
from clawbus_common.runtime.shared_writes import Writer, announced
from clawbus_runner.tools.tool import ToolContext

MEANS: dict[str, Literal["write", "edit", "command"]] = {
    "write": "write",
    "edit": "edit",
    "exec": "command",
    "process": "command",
}
PATIENCE_SECONDS = 2


@asynccontextmanager
async def noting_changes(tool: str, arguments: Any, context: ToolContext) -> AsyncIterator[None]:
    writer = _writer(tool, arguments, context)
    if writer is None:
        yield
        return
    # What was changed by hand a moment ago is not this call's doing.
    await _have_noted(context)
    with announced(context.config.home, writer):
        yield
    await _have_noted(context)


def _writer(tool: str, arguments: Any, context: ToolContext) -> Writer | None:
    config, path = context.config.current, None
    if tool not in MEANS or context.audience.kind != "owner":
        return None
    if MEANS[tool] != "command":
        try:
            real = context.folders.locate(arguments.path, writing=True)[1]
            path = real.relative_to(shared_folder(config, context.config.home)).as_posix()
        except (FileRefused, ValueError):
            return None
    elif context.agent.id != config.shared_writer.id:
        return None
    session = subjects.session(context.session_key)
    return Writer(
        agent_id=context.agent.id, session=session, origin=context.origin, means=MEANS[tool], path=path
    )


async def _have_noted(context: ToolContext) -> None:
    """A memory service that is away finds the announcement when it is back."""
    with suppress(ClawbusError, *BUS_ERRORS):
        await NOTE_CHANGES.call(context.log, Nothing(), timeout=PATIENCE_SECONDS)
