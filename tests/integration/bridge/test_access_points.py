"""Dialling out to xiaozhi's access points."""

import asyncio

import pytest

from tests.fakes.access_point import INITIALIZE, TOKEN, FakeAccessPoint
from tests.integration.memory.disk import holding
from tests.support.harness import until
from tests.support.tasks import REPORT, REQUEST, files_in, over_http, terminals, use


@pytest.fixture
async def point(gateway):
    async with FakeAccessPoint() as point:
        yield point
        gateway.configure()
    assert point.faults == []
    assert TOKEN not in gateway.output
    assert not holding(gateway.home.log, TOKEN)


def settings(desktop, *points):
    return {"terminals": terminals(desktop) | {"xiaozhi": {"accessPoints": points}}}


async def test_a_task_outlives_its_connection_and_pings_are_answered_meanwhile(gateway, point, tmp_path):
    gateway.configure(**settings(tmp_path, {"url": point.url}))
    go = asyncio.Event()

    async def script(_):
        await go.wait()
        return REPORT

    gateway.provider.script = script
    peer = await point.peers.get()
    assert await peer.handshake() == ["run_task", "task_status"]
    await peer.send("tools/call", params={"name": "run_task", "arguments": {"user_input": REQUEST}})
    await until(lambda: gateway.provider.requests)
    assert await peer.request("ping") == {}
    await peer.socket.close(4004)

    # The relay's callers do not introduce themselves again.
    peer = await point.peers.get()
    assert "还在进行中" in await peer.call("task_status")
    go.set()

    async def done():
        return "人工智能调研报告.md" in await peer.call("task_status")

    await until(done)
    assert files_in(tmp_path) == {"人工智能调研报告.md": REPORT}
    gateway.configure()
    await peer.socket.wait_closed()


async def test_the_relays_habits_and_bad_frames(gateway, point, tmp_path):
    gateway.configure(**settings(tmp_path, {"url": point.url}))
    peer = await point.peers.get()
    for device in ("1", "a_2"):
        greeting = await peer.send("initialize", id=device, params=INITIALIZE, extra=1)
        assert len((await peer.request("tools/list", id=f"{device}0", params=None))["tools"]) == 2
        assert "tools" in (await greeting)["result"]["capabilities"]
    for frame in ("not JSON", b"\xff", "[]", '{"jsonrpc": "2.0"}'):
        await peer.socket.send(frame)
    assert await peer.request("ping", binary=True, params=None) == {}
    assert (await (await peer.send("no/such")))["error"]["code"] == -32601


async def test_a_wrong_token_is_reported_without_the_token(gateway, point, tmp_path):
    gateway.configure(**settings(tmp_path, {"url": f"{point.base}?token=bad-1"}))
    await until(lambda: "1008" in gateway.output and "again in 2 s" in gateway.output.partition("1008")[2])
    assert "bad-1" not in gateway.output


async def test_someone_elses_access_point_gets_nothing_of_the_owners(gateway, point, channel, tmp_path):
    tied = {"url": point.url, "person": "telegram:43", "agentId": "helper"}
    agents = {"list": [{"id": "main"}, {"id": "helper"}]}
    channel.configure(config=settings(tmp_path, tied) | {"agents": agents})
    for chat in (42, 43):
        channel.bot.meet(chat)
    async with over_http(gateway) as client:
        await use(client, "run_task", user_input="mine")
    owners = (await gateway.events("task.started"))[-1].id
    peer = await point.peers.get()
    await peer.handshake()
    assert await peer.call("task_status", task_id=owners) == "There is no task with that id."
    receipt = await peer.call("run_task", user_input="theirs", output_dir=str(tmp_path))
    assert receipt == "Done. No file was saved, since this terminal is not the owner's. echo: theirs"
    assert list(files_in(tmp_path)) == ["mine.md"]
    accepted = [record for record in await gateway.records() if record.event.type == "message.accepted"][-1]
    assert accepted.event.session_key.startswith("agent:helper:task:telegram:43:")
    assert str(accepted.origin.audience) == "person:telegram:43"
    for chat, name in ((42, "mine.md"), (43, "theirs.md")):
        await channel.outcomes(chat, 1)
        assert [sent.file[1] for sent in channel.bot.sent_to(chat)] == [name]
