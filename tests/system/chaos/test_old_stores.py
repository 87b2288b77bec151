"""Stores that NATS 2.9 wrote open whole, and that server itself is refused."""

import asyncio
import random
from contextlib import asynccontextmanager

import nats
import pytest

from clawbus.host.offline_log import offline_log
from clawbus.restore.refilling import GAP
from clawbus_common.bus.blobs import overwrite
from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.upkeep import ConsumerWoken
from clawbus_common.text.redaction import Redactor
from tests.support.harness import free_port, until
from tests.support.nats_servers import find_server, too_old_server

TOKEN = "bus-token-0123456789"


async def start_server(clawbus, program):
    port, earlier = free_port(), len(clawbus.output)
    arguments = ("-js", "-sd", clawbus.home.log, "-a", "127.0.0.1", "-p", str(port), "--auth", TOKEN)
    await clawbus.spawn(program, *arguments)
    await until(lambda: "Server is ready" in clawbus.output[earlier:])
    return f"nats://127.0.0.1:{port}"


@asynccontextmanager
async def old_log(clawbus):
    """Its server is killed at the end."""
    async with await nats.connect(await start_server(clawbus, too_old_server()), token=TOKEN) as client:
        yield await Log.open(client, 1, lambda: Redactor([]))
    await clawbus.kill()


async def append(log, subject="control.test"):
    # Nothing writes this event any more, and stored ones must still be read.
    return await log.append(subject, ConsumerWoken(), Origin(cause="m1"))


async def test_an_outside_server_that_is_too_old_is_refused(clawbus):
    clawbus.configure(bus={"url": await start_server(clawbus, too_old_server()), "token": TOKEN})
    refusal = "Clawbus needs NATS 2.10.27 or newer, and this server is 2.9."
    for command in (["gateway", "run"], ["doctor"]):
        result = await clawbus.run(*command)
        assert result.code == 1
        assert refusal in " ".join((result.out + result.err).split())


@pytest.mark.parametrize("seed", range(2))
async def test_a_store_that_was_killed_after_erasing_has_every_other_event(each_server, clawbus, seed):
    async with old_log(clawbus) as log:
        records = [await append(log, f"control.test.{number % 5}") for number in range(100)]
        # The server writes its index for the first deletion after a pause, and not for the next ones.
        await asyncio.sleep(0.6)
        for record in random.Random(seed).sample(records[:30], 20):
            await overwrite(log.jetstream, subjects.STREAM, record.seq)
            records.remove(record)
    async with offline_log(LiveConfig(clawbus.home)) as log:
        assert [record async for record in log.read(">")] == records
        assert (await log.jetstream.stream_info(subjects.STREAM)).state.messages == len(records)


@pytest.mark.parametrize("server", ["own", "outside"])
async def test_a_store_whose_descriptions_a_power_cut_emptied_answers(each_server, clawbus, server):
    async with old_log(clawbus) as log:
        kept = await append(log)
        (block,) = clawbus.home.log.glob("jetstream/*/streams/CLAWBUS/msgs/*.blk")
        data = await until(block.read_bytes)
        for _ in range(50):
            await append(log, "in.test.chat")
        router = await log.jetstream.pull_subscribe(subjects.ALL_INBOUND, "router")
        for message in await router.fetch(50):
            await message.ack_sync()
        await asyncio.sleep(0.5)
    block.write_bytes(data)
    for file in clawbus.home.log.rglob("meta.*"):
        file.write_bytes(b"")

    if server == "outside":
        clawbus.configure(bus={"url": await start_server(clawbus, find_server()), "token": TOKEN})
    await clawbus.start()
    await until(lambda: "Ready: " in clawbus.output.partition("lost its latest events")[2])
    assert await clawbus.ask("new") == "echo: new"
    assert await clawbus.records("control.test") == [kept]
    assert "The log has lost its latest events" in (await clawbus.events("reply.ready"))[0].text


async def test_a_home_that_was_restored_on_it_is_backed_up_and_restored_again(clawbus, tmp_path):
    """A newer server brings back the stand-ins that the first restore purged."""
    async with old_log(clawbus) as log:
        kept = [await append(log, subject) for subject in ("control.test", GAP, "control.test")][::2]
        await log.jetstream.purge_stream(subjects.STREAM, subject=GAP)
    assert (await clawbus.run("backup", str(tmp_path / "home.tar.gz"))).code == 0
    clawbus.home.root.rename(tmp_path / "before")
    restored = await clawbus.run("restore", str(tmp_path / "home.tar.gz"))
    assert restored.code == 0, restored.err
    async with offline_log(LiveConfig(clawbus.home)) as log:
        assert [record async for record in log.read(">")] == kept
