"""The log's last turns are gone, and the consumers' positions are not."""

import asyncio
import os
import shutil

import pytest

from clawbus.host.lost_tail import ALERT
from clawbus_common.bus.high_water_mark import HighWaterMark
from clawbus_common.bus.log_files import _records
from clawbus_common.runtime.alerts import open_alerts
from tests.fakes.provider import echo
from tests.support.harness import until
from tests.support.telegram_channel import Channel
from tests.system.chaos.stack import Stack

NOTICE = "The log has lost its latest events"


def block_of(store):
    (block,) = store.glob("jetstream/*/streams/CLAWBUS/msgs/*.blk")
    return block


async def notices(clawbus):
    return [reply for reply in await clawbus.events("reply.ready") if NOTICE in reply.text]


async def test_the_owner_is_told_and_the_turn_at_the_cut_and_new_messages_are_answered(
    each_server, clawbus, telegram
):
    channel, provider, may_answer = Channel(clawbus, telegram), clawbus.provider, asyncio.Event()

    async def answer(request):
        if request.text == "at the cut":
            await may_answer.wait()
        return echo(request)

    provider.script = answer
    await clawbus.start()
    await channel.exchange(42, "kept")
    asking = asyncio.create_task(clawbus.ask("at the cut", user="ada"))
    await until(lambda: provider.requests[-1].text == "at the cut")
    size = block_of(clawbus.home.log).stat().st_size
    may_answer.set()
    await asking
    await clawbus.ask("lost", user="ada")
    await clawbus.kill()
    os.truncate(block_of(clawbus.home.log), size)

    await clawbus.start()
    await channel.bot.until(lambda: any(NOTICE in sent.text for sent in channel.bot.sent_to(42)))
    new = [f"new {number}" for number in range(4)]
    for text in new:
        assert await clawbus.ask(text, user="ada") == f"echo: {text}"
    assert provider.requests[-1].said == ["at the cut", *new]
    assert [sent.text for sent in channel.bot.sent_to(42)].count("echo: kept") == 1
    assert len(await notices(clawbus)) == 1
    assert [alert.name for alert in open_alerts(clawbus.home).read()] == [ALERT]


async def test_a_side_effect_whose_start_was_lost_is_not_repeated(clawbus):
    await clawbus.start()
    await clawbus.use_tools(("exec", {"command": "echo paid >> payments.txt"}), user="ada")
    (started,) = (record.seq for record in await clawbus.records() if record.event.type == "tool.started")
    await clawbus.kill()
    block = block_of(clawbus.home.log)
    os.truncate(block, next(each.start for each in _records(block.read_bytes()) if each.seq == started))

    await clawbus.start()
    await clawbus.ask("and?", user="ada")
    assert "Outcome unknown" in clawbus.provider.requests[-1]
    assert (clawbus.workspace / "payments.txt").read_text() == "paid\n"


@pytest.mark.parametrize("index", ["kept", "lost"])
async def test_a_backup_that_is_made_right_after_the_loss_restores(clawbus, tmp_path, index):
    """With its index, a server keeps the sequences of what it lost."""
    await clawbus.start()
    await clawbus.ask("kept", user="ada")
    size = block_of(clawbus.home.log).stat().st_size
    await clawbus.ask("lost", user="ada")
    await clawbus.stop()
    os.truncate(block := block_of(clawbus.home.log), size)
    if index == "lost":
        block.with_name("index.db").unlink()
    # As in a home of the first release.
    HighWaterMark(clawbus.home).clear()

    assert (await clawbus.run("backup", str(tmp_path / "home.tar.gz"))).code == 0
    shutil.rmtree(clawbus.home.root)
    restored = await clawbus.run("restore", str(tmp_path / "home.tar.gz"))
    assert restored.code == 0, restored.err
    await clawbus.start()
    assert await clawbus.ask("new", user="ada") == "echo: new"
    assert clawbus.provider.requests[-1].said == ["kept", "new"]
    assert len(await notices(clawbus)) == 1


async def test_an_outside_server_that_comes_back_without_its_last_events(clawbus, tmp_path):
    stack = Stack(clawbus, cluster=False, patches=[])
    clawbus.configure(bus=stack.bus)
    (broker,) = stack.brokers
    await broker.start()
    await clawbus.start()
    await clawbus.ask("kept", user="ada")
    size = block_of(tmp_path / broker.name).stat().st_size
    await clawbus.ask("lost", user="ada")
    await broker.kill()
    os.truncate(block_of(tmp_path / broker.name), size)
    await broker.start()

    await until(lambda: clawbus.output.count("Ready: ") == 2)
    assert await clawbus.ask("new", user="ada") == "echo: new"
    assert clawbus.provider.requests[-1].said == ["kept", "new"]
    assert len(await notices(clawbus)) == 1
    assert await clawbus.stop() == 0
