"""Times eight children whose model takes 1 s, and a chat beside 200 parents that wait for theirs."""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

import httpx
import psutil

from benchmarks.turn import timed_turns
from tests.fakes.provider import Reply, Request, call
from tests.support.harness import Clawbus, home_with_provider, until

CHILDREN = 8
TURNS = 120
SETTLE_SECONDS = 8
TRIALS_AT_START = 3


class Team:
    """A parent delegates at once and answers at once. Only the children take time."""

    def __init__(self) -> None:
        self.release = asyncio.Event()
        self.waiting = 0

    async def script(self, request: Request) -> Reply | str:
        if request.results:
            self.waiting += 1
            return "started"
        match request.text:
            case "fan out":
                return Reply(calls=[("sessions_spawn", {"task": "one second"})] * CHILDREN)
            case "wait":
                return call("sessions_spawn", task="until released")
            case "one second":
                await asyncio.sleep(1)
            case "until released":
                await self.release.wait()
        return f"{sum(text.endswith('done') for text in request.said)} done"


async def fan_out(clawbus: Clawbus) -> float:
    began = time.perf_counter()
    answer = await clawbus.ask("fan out")
    assert answer == f"{CHILDREN} done", answer
    return time.perf_counter() - began


async def chat(clawbus: Clawbus, user: str) -> str:
    times = await timed_turns(clawbus, user, TURNS // 2) + await timed_turns(clawbus, f"{user}2", TURNS // 2)
    return f"median {statistics.median(times):.1f} ms, p95 {statistics.quantiles(times, n=20)[-1]:.1f} ms"


async def share_of_a_core(clawbus: Clawbus, seconds: float = 3) -> float:
    gateway = psutil.Process(clawbus.gateway.pid)

    def used() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in (gateway, *gateway.children()))

    before = used()
    await asyncio.sleep(seconds)
    return (used() - before) / seconds


async def main(parents: int, trials: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus:
            await clawbus.start()
            team = Team()
            clawbus.provider.script = team.script
            first = [await fan_out(clawbus) for _ in range(TRIALS_AT_START)]
            print(f"while the gateway still loads its search index: worst {max(first):.2f} s")
            seconds = [await fan_out(clawbus) for _ in range(trials)]
            print(
                f"{CHILDREN} children of 1 s, from the request to the final answer: "
                f"median {statistics.median(seconds):.2f} s, worst of {trials} {max(seconds):.2f} s"
            )

            print(f"another chat, alone: {await chat(clawbus, 'alone')}")
            team.waiting = 0
            # A client of their own, so that the chat does not wait for a connection.
            async with httpx.AsyncClient(
                headers=clawbus.http.headers, limits=httpx.Limits(), timeout=600, trust_env=False
            ) as http:
                body = {"model": "clawbus", "input": "wait"}
                asking = [
                    asyncio.create_task(http.post(f"{clawbus.url}/v1/responses", json=body))
                    for _ in range(parents)
                ]
                await until(lambda: team.waiting == parents)
                await asyncio.sleep(SETTLE_SECONDS)  # The last children start, and the projections catch up.
                print(f"while they wait, the gateway uses {await share_of_a_core(clawbus):.0%} of a core")
                print(f"another chat, beside {parents} waiting parents: {await chat(clawbus, 'beside')}")
                team.release.set()
                answered = sum("1 done" in response.text for response in await asyncio.gather(*asking))
            await asyncio.sleep(SETTLE_SECONDS)
            print(f"another chat, alone again: {await chat(clawbus, 'again')}")
            print(f"{answered} of {parents} parents then got their result. Load: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parents", type=int, default=200)
    parser.add_argument("--trials", type=int, default=10)
    asyncio.run(main(**vars(parser.parse_args())))
