"""Hands the progress of turns to the statuses and the previews."""

import asyncio
from contextlib import suppress

from nats.aio.msg import Msg
from pydantic import ValidationError

from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.bus.progress import Progress
from clawbus_telegram.inbound.incoming import CHANNEL
from clawbus_telegram.outbound.previews import Previews
from clawbus_telegram.outbound.status import Statuses


async def watch(log: Log, statuses: Statuses, previews: Previews) -> None:
    async def on_progress(message: Msg) -> None:
        with suppress(ValidationError):
            progress = Progress.model_validate_json(message.data)
            statuses.take(progress, tasks)
            previews.take(progress, tasks)

    try:
        async with asyncio.TaskGroup() as tasks:
            await previews.clear_leftovers(tasks)
            subscription = await log.client.subscribe(f"live.{CHANNEL}.>", cb=on_progress)
            try:
                await asyncio.Future()
            finally:
                with suppress(*BUS_ERRORS):
                    await subscription.unsubscribe()
    finally:
        statuses.forget_chats()
