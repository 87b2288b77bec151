import asyncio
import fcntl
import os
import signal
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.fakes.provider import Reply, call, echo
from tests.support.harness import until

KEY = {"Idempotency-Key": "the-one-request"}


@contextmanager
def writes_held_in(folder):
    """File tools lock the folder that they write in, so this keeps one running for as long as we like."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(descriptor)


async def ask_and_lose_the_connection(clawbus, text, **options):
    with suppress(httpx.TransportError):
        await clawbus.post(text, **options)


async def test_a_turn_goes_on_after_everything_is_killed_and_repeats_nothing_finished(clawbus):
    await clawbus.start()
    counter = clawbus.workspace / "count.txt"
    counter.write_text("x")

    async def hang_after_the_tool(request):
        if not request.results:
            return call("edit", path="count.txt", oldText="x", newText="x+")
        return await asyncio.Event().wait()

    clawbus.provider.script = hang_after_the_tool
    asking = asyncio.create_task(ask_and_lose_the_connection(clawbus, "count", headers=KEY))
    await until(lambda: len(clawbus.provider.requests) == 2)
    await clawbus.kill()
    await asking

    clawbus.provider.play("counted")
    await clawbus.start()
    await until(lambda: clawbus.events("reply.ready"))
    assert await clawbus.ask("count", headers=KEY) == "counted"
    _, interrupted, resumed = clawbus.provider.requests
    assert resumed.body == interrupted.body
    assert counter.read_text() == "x+"
    assert len(await clawbus.events("reply.ready")) == 1
    await clawbus.assert_replays()


async def test_of_three_parallel_calls_the_finished_one_stands_and_the_others_are_not_rerun(clawbus):
    await clawbus.start()
    paths = ["held/a.txt", "done.txt", "held/b.txt"]
    clawbus.provider.play(Reply(calls=[("write", {"path": path, "content": "x"}) for path in paths]))
    with writes_held_in(clawbus.workspace / "held"):
        asking = asyncio.create_task(ask_and_lose_the_connection(clawbus, "write", headers=KEY))

        async def one_finished_and_two_running():
            return len(await clawbus.events("tool.started")) == 3 and await clawbus.events("tool.finished")

        await until(one_finished_and_two_running)
        await clawbus.kill()
    await asking
    (clawbus.workspace / "done.txt").write_text("changed since")

    await clawbus.start()
    await clawbus.ask("write", headers=KEY)
    results = clawbus.provider.requests[-1].results
    assert [result.split()[0] for result in results] == ["Outcome", "Wrote", "Outcome"]
    assert (clawbus.workspace / "done.txt").read_text() == "changed since"
    assert list((clawbus.workspace / "held").iterdir()) == []
    await clawbus.assert_replays()


async def test_a_message_that_kills_the_worker_is_set_aside_after_three_tries_and_harms_no_other(clawbus):
    await clawbus.start_broker()
    for name in ("router", "terminal-bridge"):
        await clawbus.start_service(name)
    runner = await clawbus.start_service("agent-runner")

    def poisoned():
        return [request for request in clawbus.provider.requests if "poison" in request]

    async def kill_on_poison(request):
        if "poison" in request:
            await until(lambda: runner.returncode is None)
            runner.kill()
            await asyncio.Event().wait()
        # The bystander's call is under way at the first two crashes.
        if request.text == "bystander" and sum(r.text == "bystander" for r in clawbus.provider.requests) < 3:
            await asyncio.Event().wait()
        return echo(request)

    clawbus.provider.script = kill_on_poison
    bystander = asyncio.create_task(clawbus.ask("bystander"))
    await until(lambda: clawbus.provider.requests)
    poison = asyncio.create_task(clawbus.post("poison", user="a"))
    for _ in range(3):
        await runner.wait()
        runner = await clawbus.start_service("agent-runner")

    assert "set this message aside" in (await poison).json()["error"]["message"]
    assert await clawbus.ask("next", user="a") == "echo: next"
    assert len(poisoned()) == 3
    assert await bystander == "echo: bystander"
    assert [reply.failure for reply in await clawbus.events("reply.ready")].count("crash") == 1
    await clawbus.assert_replays()


async def test_another_runner_takes_over_from_a_frozen_one_and_from_a_killed_one(clawbus):
    await clawbus.start_broker()
    for name in ("router", "terminal-bridge"):
        await clawbus.start_service(name)
    runners = [await clawbus.start_service("agent-runner") for _ in range(3)]
    provider, victims = clawbus.provider, []

    def strike(request):
        if len(victims) < 2:
            victims.append(request.caller_among(runners))
            victims[-1].send_signal(signal.SIGSTOP if len(victims) == 1 else signal.SIGKILL)
            runners.remove(victims[-1])
            return call("write", path="stale.txt", content="x")
        return echo(request)

    provider.script = strike
    assert await clawbus.ask("one", user="a") == "echo: one"

    # The frozen runner wakes with an answer in hand, to a turn that ended without it.
    victims[0].send_signal(signal.SIGCONT)
    runners[0].kill()
    assert await clawbus.ask("two", user="a") == "echo: two"
    assert [reply.text for reply in await clawbus.events("reply.ready")] == ["echo: one", "echo: two"]
    assert not (clawbus.workspace / "stale.txt").exists()
    await clawbus.assert_replays()


async def test_a_killed_broker_is_restarted_and_the_answer_in_hand_is_not_paid_for_twice(clawbus):
    await clawbus.start()

    def kill_the_broker(request):
        (broker,) = psutil.Process(clawbus.gateway.pid).children()
        broker.kill()
        return "kept"

    clawbus.provider.script = kill_the_broker
    assert await clawbus.ask("hi") == "kept"
    assert len(clawbus.provider.requests) == 1
