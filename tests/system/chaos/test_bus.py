"""The connection to the bus, at the moments that chaos runs reach only by chance."""

import asyncio
from contextlib import suppress

import pytest
import uvloop

from clawbus_common.bus.blobs import BUCKET, STREAM, Blobs, MissingBlob
from clawbus_common.bus.buckets import Bucket
from clawbus_common.bus.connection import NoGateway, open_log
from clawbus_common.bus.log import BUS_ERRORS, Behind, Conflict
from clawbus_common.config.live import LiveConfig
from clawbus_common.events.base import Origin
from clawbus_common.events.session import RequestRetried
from clawbus_runner.turns.journal import Journal
from tests.support.bare_broker import stored_log
from tests.support.harness import until
from tests.system.chaos.stack import Stack


async def eventually(attempt):
    while True:
        try:
            return await attempt()
        except BUS_ERRORS:
            await asyncio.sleep(0.2)


async def test_writing_to_a_connection_that_has_just_died_is_no_error(clawbus):
    stack = Stack(clawbus, cluster=False, patches=[])
    clawbus.configure(bus=stack.bus)
    await stack.brokers[0].start()

    async def write_on():
        async with clawbus.log() as log:
            log.client.connection._transport._io_writer.transport.abort()
            for _ in range(10):
                await log.client.publish("live.test", b"x")
                await asyncio.sleep(0)
            await eventually(log.head)
            return log.client.reconnects

    assert await asyncio.to_thread(uvloop.run, write_on()) == 1


async def test_an_answer_from_a_copy_that_lags_is_not_taken_for_the_log(tmp_path):
    """A handler that found its own event missing would take it for settled or erased, and acknowledge it."""
    subject, event = "session.test", RequestRetried(request="t1")
    async with stored_log(tmp_path / "leader") as leader, stored_log(tmp_path / "copy") as log:
        for each in (leader, leader, log):
            await each.append(subject, event, Origin(cause="m1"))
        log.replicas = 3
        assert await log.head(subject) == 1
        delivered = [stored async for stored in leader.read_stored(subject)][-1]
        record = await log.decode(*delivered)
        for look in (
            log.head(subject),
            log.last(subject),
            log.holds(2),
            Journal(log, subject).include(record),
        ):
            with pytest.raises(Behind):
                await look
        await log.append(subject, event, Origin(cause="m1"))
        assert (await log.head(subject), await log.holds(2)) == (2, True)


async def test_a_blob_that_a_new_leader_still_lacks_is_not_taken_for_erased(tmp_path, monkeypatch):
    async with stored_log(tmp_path / "leader") as leader, stored_log(tmp_path / "copy") as copy:
        name = await leader.blobs.put("session.test", b"text")
        blobs = Blobs(copy.client, await copy.jetstream.object_store(BUCKET), replicated=True)
        jetstream = blobs._jetstream
        publish = jetstream.publish

        async def catch_up_first(*arguments, **options):
            await copy.blobs.put("session.test", b"text")
            return await publish(*arguments, **options)

        with monkeypatch.context() as lagging:
            lagging.setattr(jetstream, "publish", catch_up_first)
            assert await blobs.get(name) == b"text"

        await blobs.erase(await blobs.find(name))
        for _ in range(3):
            with pytest.raises(MissingBlob):
                await blobs.get(name)
        await blobs.erase_unfinished()
        assert (await blobs.all(), (await jetstream.stream_info(STREAM)).state.messages) == ([], 1)


async def test_a_cluster_is_waited_for_and_lets_one_writer_win(each_server, clawbus):
    stack = Stack(clawbus, cluster=True, patches=[])
    clawbus.configure(bus=stack.bus)
    config, (first, *others) = LiveConfig(clawbus.home), stack.brokers
    await first.start()

    async def one_server_is_refused():
        with pytest.raises(NoGateway) as refusal:
            async with open_log(config, "test"):
                pass
        return "most of its servers" in str(refusal.value)

    await until(one_server_is_refused)

    async def open_patiently():
        async with open_log(config, "test", patience=120):
            pass

    waiting = asyncio.create_task(open_patiently())
    for broker in others:
        await broker.start()
    await stack.form_cluster()
    await waiting
    async with open_log(config, "test", patience=90) as log:

        async def append(after):
            with suppress(Conflict, *BUS_ERRORS):
                await log.append(
                    "control.test", RequestRetried(request="t1"), Origin(cause="m1"), after=after
                )

        async def stored():
            return [record async for record in log.read("control.test")]

        while len(records := await eventually(stored)) < 20:
            await asyncio.gather(*(append(records[-1].seq if records else 0) for _ in range(6)))
        assert [record.after for record in records] == [0, *(record.seq for record in records[:-1])]
        bucket = await eventually(Bucket(log, "test", 60).open)
        assert (await eventually(bucket.status)).stream_info.config.num_replicas == 3
