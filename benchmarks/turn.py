"""Times turns through the HTTP port, with a model that answers at once."""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.harness import Clawbus, home_with_provider


async def timed_turns(clawbus: Clawbus, user: str, count: int) -> list[float]:
    milliseconds = []
    for number in range(count):
        began = time.perf_counter()
        await clawbus.ask(f"This is message number {number}.", user=user)
        milliseconds.append((time.perf_counter() - began) * 1000)
        clawbus.provider.requests.clear()
    return milliseconds


async def main(sessions: int, turns: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus:
            await clawbus.start()
            await timed_turns(clawbus, "warm-up", 3)
            times = [
                ms for session in range(sessions) for ms in await timed_turns(clawbus, f"u{session}", turns)
            ]
    p95 = statistics.quantiles(times, n=20)[-1]
    print(f"{sessions} sessions of {turns} turns: median {statistics.median(times):.1f} ms, p95 {p95:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=5)
    parser.add_argument("--turns", type=int, default=40)
    asyncio.run(main(**vars(parser.parse_args())))
