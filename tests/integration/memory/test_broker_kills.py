"""Erasing on the gateway's own broker, which is killed meanwhile or restarted for it."""

import asyncio
import json
import random
from contextlib import asynccontextmanager, suppress

import psutil
import pytest

from clawbus.host.broker import Broker
from clawbus_common.bus.blobs import is_stored
from clawbus_common.bus.connection import open_log
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.config.live import LiveConfig
from clawbus_common.events import subjects
from clawbus_common.home.paths import Home
from clawbus_memory.forgetting.deleting import MANY_MESSAGES, Deleter
from tests.integration.memory.disk import holding, new_marker
from tests.support.harness import until

PADDING = b" " * 20_000


class Store:
    def __init__(self, config, log):
        self.home, self.log, self.deleter = config.home, log, Deleter(config, log)
        self.texts = {}

    async def fill(self, count, padding=PADDING):
        seqs = []
        for _ in range(count):
            text = new_marker().encode()
            seqs.append((await self.log.jetstream.publish("session.a", text + padding)).seq)
            self.texts[seqs[-1]] = text
        return seqs

    @property
    def server(self):
        return int((self.home.run / "nats.lock").read_text())

    async def delete(self, seqs):
        await self.deleter.delete_events({"session.a": seqs})

    async def kill(self):
        client = self.log.client
        before = client.reconnects
        psutil.Process(self.server).kill()
        await until(lambda: client.reconnects > before and client.is_connected)

    async def assert_only_gone(self, doomed):
        on_disk = b"".join(path.read_bytes() for path in self.home.log.rglob("*") if path.is_file())
        assert {seq for seq in doomed if self.texts[seq] in on_disk} == set()
        (newest,) = await self.fill(1)
        assert newest > max(self.texts.keys() - {newest})
        stored = {each.seq: each.data.strip() async for each in self.log.read_stored(subjects.EVERYTHING)}
        assert stored == {seq: text for seq, text in self.texts.items() if seq not in doomed}


@asynccontextmanager
async def own_broker(root):
    home = Home(root)
    home.run.mkdir()
    home.bus_token_file.write_text("a-token")
    home.config_file.write_text(json.dumps({"agents": {"defaults": {"model": "openai/never-called"}}}))
    broker, config = Broker(home), LiveConfig(home)
    await broker.start()
    watching = asyncio.create_task(broker.keep_running())
    try:
        async with open_log(config, "test", patience=30) as log:
            yield Store(config, log)
    finally:
        watching.cancel()
        await broker.stop()


@pytest.fixture
async def store(each_server, tmp_path):
    async with own_broker(tmp_path) as store:
        yield store


async def test_a_kill_while_erasing_leaves_no_text_and_loses_no_other_message(store):
    chance, seqs, gone = random.Random(1), await store.fill(500), set()
    for _ in range(3):
        doomed = chance.sample(sorted(set(seqs[:-1]) - gone), 12)
        erasing = asyncio.create_task(store.delete(doomed))

        async def begun(doomed=doomed):
            return not await is_stored(store.log.jetstream, subjects.STREAM, max(doomed))

        await until(begun)
        await asyncio.sleep(chance.random() / 20)
        await store.kill()
        erasing.cancel()
        with suppress(asyncio.CancelledError, *BUS_ERRORS):
            await erasing
        await store.delete(doomed)
        await store.deleter.drop_remains()
        gone.update(doomed)
        await store.assert_only_gone(gone)


async def test_what_was_deleted_and_not_erased_is_dropped_as_is_a_blocks_leftover_copy(store):
    first, _, middle, _ = await store.fill(4)
    for seq in (first, middle):
        request = json.dumps({"seq": seq, "no_erase": True}).encode()
        await store.log.client.request(f"$JS.API.STREAM.MSG.DELETE.{subjects.STREAM}", request, timeout=30)
    (block,) = (store.home.log / path for path in holding(store.home.log, store.texts[middle]))
    block.with_suffix(".blk.tmp").write_bytes(block.read_bytes())
    await store.deleter.drop_remains()
    await store.assert_only_gone({first, middle})

    server = store.server
    await store.deleter.drop_remains()
    assert store.server == server


async def test_many_events_go_at_once_and_stay_gone_after_a_kill(store):
    chance, seqs = random.Random(1), await store.fill(500)
    earlier = chance.sample(seqs[:-1], 5)
    await store.delete(earlier)
    seqs += await store.fill(800)
    # The log's start, the whole second block with the tombstones in it, the end of the third, and some others.
    doomed = {*seqs[:10], *seqs[400:850], *seqs[1230:1270], *chance.sample(seqs[:-1], 100)}
    server = store.server
    await store.delete(doomed)
    assert store.server != server
    await store.assert_only_gone(doomed | set(earlier))
    await store.kill()
    await store.assert_only_gone(doomed | set(earlier))


async def test_a_consumer_does_not_wait_for_an_event_that_went_with_many(store):
    jetstream, seqs = store.log.jetstream, await store.fill(MANY_MESSAGES + 10, b"")
    await jetstream.add_consumer(
        subjects.STREAM, durable_name="one", max_ack_pending=1, ack_wait=600, filter_subject="session.>"
    )
    consumer = await jetstream.pull_subscribe_bind("one", subjects.STREAM)
    for seq in seqs[:-2]:
        (message,) = await consumer.fetch(timeout=30)
        if seq != seqs[-3]:
            await message.ack()
    await store.delete(seqs[:-1])
    (message,) = await consumer.fetch(timeout=30)
    assert message.metadata.sequence.stream == seqs[-1]


async def test_what_another_session_holds_does_not_slow_the_erasure(store):
    jetstream = store.log.jetstream
    await jetstream.publish("session.waiting", b"a timer")
    await jetstream.add_consumer(
        subjects.STREAM, durable_name="all", ack_wait=600, filter_subject="session.>"
    )
    await (await jetstream.pull_subscribe_bind("all", subjects.STREAM)).fetch(timeout=30)
    seqs, server = await store.fill(MANY_MESSAGES + 100, b""), store.server
    await store.delete(seqs[:-1])
    assert store.server != server
    assert not any(holding(store.home.log, store.texts[seq].decode()) for seq in (seqs[0], seqs[-2]))


async def test_many_blobs_go_at_once(store):
    blobs, marker = store.log.blobs, new_marker()
    kept = await blobs.put("session.kept", b"stays")
    for number in range(MANY_MESSAGES // 2):
        await blobs.put("session.gone", f"{marker} {number}".encode())
    doomed = [blob for blob in await blobs.all() if blob.name != kept]
    for blob in doomed:
        await blobs.hide(blob)
    await store.deleter.delete_blobs(doomed)
    assert holding(store.home.log, marker) == set()
    later = await blobs.put("session.kept", b"later")
    await store.kill()
    names = [blob.name for blob in await blobs.all() if not blob.info.deleted]
    assert {name: await blobs.get(name) for name in names} == {
        kept: b"stays",
        later: b"later",
    }
