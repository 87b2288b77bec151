"""Times how soon a turn goes on after its runner is lost in the middle of a model call."""

import asyncio
import signal
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.harness import Clawbus, home_with_provider, until

TRIALS = 3


async def hang_a_turn(clawbus: Clawbus) -> asyncio.Task[None]:
    async def ask() -> None:
        with suppress(httpx.TransportError):
            await clawbus.ask("hello")

    clawbus.provider.reset()
    clawbus.provider.script = lambda _: asyncio.Event().wait()
    asking = asyncio.create_task(ask())
    await until(lambda: clawbus.provider.requests)
    clawbus.provider.play()
    return asking


async def seconds_to_next_call(clawbus: Clawbus) -> float:
    began = time.perf_counter()
    await until(lambda: len(clawbus.provider.requests) > 1)
    return time.perf_counter() - began


async def everything_killed(clawbus: Clawbus) -> float:
    await clawbus.start()
    asking = await hang_a_turn(clawbus)
    await clawbus.kill()
    await asking
    await clawbus.start()
    return await seconds_to_next_call(clawbus)


async def one_of_three(clawbus: Clawbus, blow: signal.Signals) -> float:
    await clawbus.start_broker()
    for name in ("router", "terminal-bridge"):
        await clawbus.start_service(name)
    runners = [await clawbus.start_service("agent-runner") for _ in range(3)]
    asking = await hang_a_turn(clawbus)
    clawbus.provider.requests[0].caller_among(runners).send_signal(blow)
    seconds = await seconds_to_next_call(clawbus)
    await asking
    return seconds


async def main() -> None:
    cases: dict[str, Callable[[Clawbus], Awaitable[float]]] = {
        "everything killed, from /readyz": everything_killed,
        "one of three runners killed": lambda clawbus: one_of_three(clawbus, signal.SIGKILL),
        "one of three runners frozen": lambda clawbus: one_of_three(clawbus, signal.SIGSTOP),
    }
    for name, case in cases.items():
        seconds = []
        for _ in range(TRIALS):
            with tempfile.TemporaryDirectory() as folder:
                async with home_with_provider(Path(folder)) as clawbus:
                    seconds.append(await case(clawbus))
        print(f"{name}: {min(seconds):.1f} to {max(seconds):.1f} s")


if __name__ == "__main__":
    asyncio.run(main())
