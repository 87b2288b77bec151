"""The entry point of the router, which routes messages to their sessions and runs the schedules."""

import asyncio

from clawbus_common.bus.consumer import Consumer
from clawbus_common.events import subjects
from clawbus_common.runtime.service import Service
from clawbus_router.routing.checkpoint import Checkpoint
from clawbus_router.routing.owner_history import settle_owner
from clawbus_router.routing.router import Router
from clawbus_router.schedules.wiring import start_schedules


async def serve(service: Service) -> None:
    """Runs the router until it is cancelled."""
    await settle_owner(service)
    checkpoint = Checkpoint(service.log)
    router = Router(service, checkpoint)
    # With one unacknowledged event at most, a second router is a standby and order holds.
    consumer = Consumer(service.log, "router", subjects.ALL_INBOUND, router.handle, at_once=1)
    async with asyncio.TaskGroup() as tasks:
        start_schedules(service, tasks)
        tasks.create_task(checkpoint.save_periodically())
        await consumer.run(service.ready.set)
