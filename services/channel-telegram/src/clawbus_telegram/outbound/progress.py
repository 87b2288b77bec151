"""Hands the progress of turns to the statuses and the previews."""

import asyncio
from contextlib import suppress

from pydantic import ValidationError

from clawbus_common.bus.client import BusMessage
from clawbus_common.bus.log import Log
from clawbus_common.bus.progress import Progress
from clawbus_telegram import CHANNEL
from clawbus_telegram.outbound.previews import Previews
from clawbus_telegram.outbound.status import Statuses
from clawbus_telegram.own_groups.guard import GroupGuard


async def watch(log: Log, guard: GroupGuard, statuses: Statuses, previews: Previews) -> None:
    """Follows `live.telegram.*` until it is cancelled."""

    async def on_progress(message: BusMessage) -> None:
        with suppress(ValidationError):
            progress = Progress.model_validate_json(message.data)
            guard.note_turn(progress)
            statuses.take(progress, tasks)
            previews.take(progress, tasks)

    try:
        async with asyncio.TaskGroup() as tasks:
            await previews.delete_stale(tasks)
            async with log.client.subscribed(f"live.{CHANNEL}.>", on_progress):
                await asyncio.Future()
    finally:
        statuses.forget_chats()
