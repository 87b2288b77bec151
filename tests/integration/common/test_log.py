import asyncio

import nats
import pytest
from nats.js import JetStreamContext

from clawbus_common.bus.log import Conflict
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import decode
from tests.support.harness import until

ORIGIN = Origin(cause="m1")


def reply(text, chat="chat", reply_id="r1"):
    return ReplyReady(id=reply_id, to=Address(channel="test", chat=chat), in_reply_to=("m1",), text=text)


@pytest.fixture
async def log(gateway):
    async with gateway.log() as log:
        yield log


async def test_one_of_several_racing_writers_wins(log):
    attempts = [log.append("control.test.race", reply(str(n)), ORIGIN, after=0) for n in range(8)]
    outcomes = await asyncio.gather(*attempts, return_exceptions=True)
    assert sum(isinstance(outcome, Conflict) for outcome in outcomes) == 7


@pytest.mark.parametrize("count", [0, 1, 8, 9, 600])
async def test_reading_gives_every_event_in_order(log, count):
    subject = f"control.test.read{count}"
    written = [await log.append(subject, reply(str(n)), ORIGIN) for n in range(count)]
    assert [record async for record in log.read(subject)] == written


async def test_reading_under_a_wildcard_gives_every_event_from_any_start(log):
    written = [
        await log.append(f"control.test.wild.{n % 7}", reply("x" * 30_000), ORIGIN) for n in range(400)
    ]
    for start in (0, 150, 380):
        found = [record.seq async for record in log.read("control.test.wild.>", after=written[start].seq)]
        assert found == [record.seq for record in written[start + 1 :]]


async def test_a_large_event_is_a_blob_that_its_subject_owns(log):
    record = await log.append("control.test.large", reply("长" * 2**20), ORIGIN)
    assert await log.last("control.test.large") == record
    stored = await log.jetstream.get_msg(subjects.STREAM, record.seq)
    assert decode(stored.data, "test").event.blob.startswith("control.test.large/")


async def test_a_reply_is_put_out_once_however_often_it_is_sent(log):
    since, first = await log.head(), reply("a", "once")
    await asyncio.gather(*(log.send_reply(first, ORIGIN, since=since) for _ in range(4)))
    await log.send_reply(reply("b", "once", "r2"), ORIGIN, since=since)
    await log.send_reply(first, ORIGIN, since=since)
    assert [record.event.text async for record in log.read(subjects.outbound(first.to))] == ["a", "b"]


async def test_half_an_emoji_is_stored_as_valid_text(log):
    assert (await log.append("control.test.half", reply("a\ud83d"), ORIGIN)).event.text == "a?"


async def test_the_bus_needs_credentials_on_loopback_too(gateway):
    errors = []

    async def note(error):
        errors.append(str(error))

    with pytest.raises(nats.errors.Error):
        await nats.connect(gateway.home.bus_url_file.read_text(), allow_reconnect=False, error_cb=note)
    assert "Authorization Violation" in errors[0]


async def test_a_blob_whose_upload_a_restart_cuts_short_is_stored_all_the_same(log, monkeypatch):
    publish, connection = JetStreamContext.publish, log.client.connection

    async def lose_the_connection(*arguments, **options):
        monkeypatch.setattr(JetStreamContext, "publish", publish)
        await connection.force_reconnect()
        await until(lambda: log.client.reconnects and log.client.is_connected)
        raise nats.errors.TimeoutError

    monkeypatch.setattr(JetStreamContext, "publish", lose_the_connection)
    assert await log.blobs.get(await log.blobs.put("control.test.cut", b"whole")) == b"whole"
