"""Tells the memory service of a tool call that can write to shared memory, so that its changes get their author."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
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
    "apply_patch": "edit",
    "exec": "command",
    "process": "command",
}
TIMEOUT_SECONDS = 2
RETRY_SECONDS = 0.5


@asynccontextmanager
async def attributing_changes(tool: str, arguments: Any, context: ToolContext) -> AsyncIterator[None]:
    """Announces the call that runs in the block, if it can write to shared memory. Others cost nothing."""
    writes = [_announcement(tool, path, context) for path in _shared_paths(tool, arguments, context)]
    if not writes:
        yield
        return
    async with AsyncExitStack() as running:
        for write in writes:
            await running.enter_async_context(
                context.log.client.answering(running_subject(write), lambda _: None)
            )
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


def _shared_paths(tool: str, arguments: Any, context: ToolContext) -> set[str | None]:
    """Returns the files of shared memory that a call can write to. None stands for any of them."""
    config = context.config.current
    if tool not in MEANS or context.audience.kind != "owner":
        return set()
    if MEANS[tool] == "command":
        return {None} if context.agent.id == config.shared_writer.id else set()
    paths: set[str | None] = set()
    for path in arguments.paths if tool == "apply_patch" else [arguments.path]:
        with suppress(FileRefused, ValueError):
            real = context.folders.locate(path, writing=True)[1]
            paths.add(real.relative_to(shared_folder(config, context.config.home)).as_posix())
    return paths


def _announcement(tool: str, path: str | None, context: ToolContext) -> SharedWriteAnnounced:
    session = subjects.session(context.session_key)
    return SharedWriteAnnounced(
        id=secrets.token_hex(8),
        agent_id=context.agent.id,
        session=session,
        origin=context.origin,
        means=MEANS[tool],
        path=path,
    )
