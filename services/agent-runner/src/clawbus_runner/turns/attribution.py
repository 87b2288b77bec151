"""Tells the memory service of a tool call that can write to shared memory, so that its changes get their author."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

from clawbus_common.access.audiences import shared_folder
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.contracts.memory import NOTE_CHANGES, Nothing
from clawbus_common.contracts.shared_memory import ANNOUNCE_WRITE, running_subject
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.shared_memory import SharedWriteAnnounced
from clawbus_common.home.files import FileRefused
from clawbus_runner.tools.tool import ToolContext

MEANS: dict[str, Literal["write", "edit", "command"]] = {
    "write": "write",
    "edit": "edit",
    "exec": "command",
    "process": "command",
}
TIMEOUT_SECONDS = 2
RETRY_SECONDS = 0.5


@asynccontextmanager
async def attributing_changes(tool: str, arguments: Any, context: ToolContext) -> AsyncIterator[None]:
    """Announces the call that runs in the block, if it can write to shared memory. Others cost nothing."""
    write = _announcement(tool, arguments, context)
    if write is None:
        yield
        return
    async with context.log.client.answering(running_subject(write), lambda _: None):
        try:
            await ANNOUNCE_WRITE.call(context.log, write, timeout=TIMEOUT_SECONDS)
        except (ClawbusError, *BUS_ERRORS):
            await _store(context.log, write)
        yield
    # So that what is changed by hand from now on is not credited to this call.
    with suppress(ClawbusError, *BUS_ERRORS):
        await NOTE_CHANGES.call(context.log, Nothing(), timeout=TIMEOUT_SECONDS)


async def _store(log: Log, write: SharedWriteAnnounced) -> None:
    """Leaves an announcement in the log, for when the memory service is back.

    It waits for the broker if need be: `forget` could not find the lines of a call that nobody knew of.
    """
    while True:
        with suppress(*BUS_ERRORS):
            await log.append(subjects.SHARED_WRITES, write, write.origin, key=write.id)
            return
        await asyncio.sleep(RETRY_SECONDS)


def _announcement(tool: str, arguments: Any, context: ToolContext) -> SharedWriteAnnounced | None:
    """Describes a call that can write to shared memory, or returns None for any other."""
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
    return SharedWriteAnnounced(
        id=secrets.token_hex(8),
        agent_id=context.agent.id,
        session=session,
        origin=context.origin,
        means=MEANS[tool],
        path=path,
    )
