"""Forgets one long session while another chat goes on, and times both."""

import argparse
import asyncio
import statistics
import tempfile
from pathlib import Path

from benchmarks.timing import timed
from benchmarks.turn import timed_turns
from tests.integration.memory.disk import holding
from tests.support.harness import Clawbus, home_with_provider

KEY = "agent:main:openresponses-user:long"
WORD = "quinceflower"
OTHER_EVERY = 10
PAUSE_SECONDS = 0.1


async def talk(clawbus: Clawbus, turns: int) -> None:
    """Real turns. Another chat's lie between them, so that no block can simply be deleted."""
    for number in range(turns):
        await clawbus.ask(f"This is message number {number} about the {WORD}.", user="long")
        if number % OTHER_EVERY == 0:
            await timed_turns(clawbus, "other", 1)


async def chat_until(clawbus: Clawbus, done: "asyncio.Future[float]") -> list[float]:
    milliseconds = []
    while not done.done():
        milliseconds += await timed_turns(clawbus, "other", 1)
        await asyncio.sleep(PAUSE_SECONDS)
    return milliseconds


async def forget(clawbus: Clawbus) -> None:
    assert (await clawbus.run("forget", KEY, "--yes", "--json")).json()["sessions"] == [KEY]


def describe(milliseconds: list[float]) -> str:
    median, longest = statistics.median(milliseconds), max(milliseconds)
    return f"{len(milliseconds)} turns, median {median:.0f} ms, longest {longest:.0f} ms"


async def measure(clawbus: Clawbus) -> None:
    await clawbus.run("sessions", "list")
    before = await chat_until(clawbus, asyncio.create_task(timed(asyncio.sleep(5))))
    forgetting = asyncio.create_task(timed(forget(clawbus)))
    meanwhile = await chat_until(clawbus, forgetting)
    print(f"forget: {forgetting.result() / 1000:.1f} s")
    print(f"another chat before:    {describe(before)}")
    print(f"another chat meanwhile: {describe(meanwhile)}")
    assert holding(clawbus.home.root, WORD) == set()


async def main(turns: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus:
            clawbus.provider.script = lambda request: "A summary." if request.is_summary else "An answer."
            await clawbus.start()
            await talk(clawbus, turns)
            await measure(clawbus)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5000)
    asyncio.run(main(parser.parse_args().turns))
