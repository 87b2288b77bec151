"""A consumer that gets no events must not read the whole log at each start."""

import asyncio
from types import SimpleNamespace

import pytest

from clawbus_common import subjects
from clawbus_common.consumer import NEXT, Consumer
from clawbus_common.events.base import Origin
from clawbus_common.events.forgetting import Erased
from clawbus_memory.upkeep import nudging
from tests.bare_broker import stored_log
from tests.harness import until


async def test_an_idle_consumer_keeps_its_place_through_a_restart_and_is_given_no_work(tmp_path, monkeypatch):
    monkeypatch.setattr(nudging, "FAR_BEHIND", 20)
    handled = []

    async def handle(delivery):
        handled.append(delivery)

    async def is_pulling():
        return (await log.jetstream.consumer_info(subjects.STREAM, "idle")).num_waiting

    async def place():
        return (await log.jetstream.consumer_info(subjects.STREAM, "idle")).ack_floor.stream_seq

    async with stored_log(tmp_path) as log:
        started = asyncio.Event()
        consumer = Consumer(log, "idle", subjects.ALL_HOOKS, handle, at_once=1)
        running = asyncio.create_task(consumer.run(started.set))
        await started.wait()
        await log.jetstream.add_consumer(
            subjects.STREAM, durable_name="r", filter_subject=subjects.ALL_SESSIONS
        )
        await log.jetstream.add_consumer(subjects.STREAM, durable_name="left", filter_subject="out.gone.>")
        await until(is_pulling)
        for _ in range(20):
            await log.append("control.other", Erased(), Origin(cause="test"))
        nudger = nudging.Nudger(log)
        await nudger.nudge_if_due()
        await nudger.nudge_if_due()
        assert await log.head() == 21
        await until(place)
        running.cancel()
        await asyncio.wait([running])
    async with stored_log(tmp_path) as log:
        assert await place() == 21
    assert handled == []


@pytest.mark.parametrize("is_there_at_first", [True, False])
async def test_a_consumer_that_starts_late_is_nudged_and_only_once(tmp_path, monkeypatch, is_there_at_first):
    monkeypatch.setattr(nudging, "FAR_BEHIND", 20)
    now = 0
    monkeypatch.setattr(nudging, "time", SimpleNamespace(monotonic=lambda: now))

    async def look_later():
        nonlocal now
        now += 2
        await nudger.nudge_if_due()

    async def add_consumer():
        await log.jetstream.add_consumer(
            subjects.STREAM, durable_name="late", filter_subject=subjects.ALL_HOOKS
        )

    async def is_pulling():
        return (await log.jetstream.consumer_info(subjects.STREAM, "late")).num_waiting

    async with stored_log(tmp_path) as log:
        inbox = await log.client.subscribe(log.client.new_inbox())
        for _ in range(20):
            await log.append("control.other", Erased(), Origin(cause="test"))
        if is_there_at_first:
            await add_consumer()
        nudger = nudging.Nudger(log)
        await nudger.nudge_if_due()
        assert await log.head() == 20

        await add_consumer()
        # It never acknowledges, so its place stays behind.
        await log.client.publish(f"{NEXT}.{subjects.STREAM}.late", b'{"batch": 9}', reply=inbox.subject)
        await until(is_pulling)
        await look_later()
        assert await log.head() == 21
        await inbox.next_msg(timeout=30)
        await look_later()
        assert await log.head() == 21
