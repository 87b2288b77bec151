"""A broker that dies while it rewrites a consumer's position leaves that file empty."""

from clawbus_common.bus.consumer_lag import queues
from clawbus_runner.core.evolve import REMEMBERED_IDS
from tests.support.harness import until
from tests.support.tasks import files_in, over_http, terminals, use
from tests.support.telegram_channel import Channel

HOOK_TOKEN = "hook-token-0123456789"


async def test_nothing_is_done_again_when_every_consumer_starts_from_the_beginning(
    each_server, clawbus, telegram, tmp_path
):
    channel, desktop = Channel(clawbus, telegram), tmp_path / "desktop"
    desktop.mkdir()
    channel.configure(config={"hooks": {"bell": {"token": HOOK_TOKEN}}, "terminals": terminals(desktop)})
    await clawbus.start()

    async def is_quiet():
        async with clawbus.log() as log:
            return not any(queue.waiting or queue.working for queue in await queues(log))

    async def runs_ended():
        return len(await clawbus.events("run.ended")) == 2

    await channel.exchange(42, "hello")
    await clawbus.http.post("/hooks/bell", content="ring", headers={"Authorization": f"Bearer {HOOK_TOKEN}"})
    job = ("--at", "1s", "-m", "report", "--session", "isolated", "--json")
    (await clawbus.run("cron", "add", *job)).json()
    async with over_http(clawbus) as client:
        await use(client, "run_task", user_input="Write a note.")
    await until(runs_ended)
    await clawbus.ask("the first", user="talker")
    for _ in range(REMEMBERED_IDS):
        await clawbus.say_live("/status", session="agent:main:openresponses-user:talker")
    await until(is_quiet)
    await clawbus.kill()

    def seen_outside():
        return len(clawbus.provider.requests), len(channel.bot.sent), files_in(desktop)

    before = seen_outside()
    positions = list(clawbus.home.log.glob("jetstream/*/streams/CLAWBUS/obs/*/o.dat"))
    assert len(positions) == 6
    for position in positions:
        position.write_bytes(b"")
    await clawbus.start()
    await until(is_quiet)
    assert seen_outside() == before
    assert await clawbus.ask("the next", user="talker") == "echo: the next"
    assert clawbus.provider.requests[-1].said == ["the first", "the next"]
