"""Times `clawbus rebuild` on a filled log, and weighs the memory service meanwhile."""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.filled_log import fill_home
from tests.support.harness import home_with_provider


def processor_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


async def main(events: int, sessions: int) -> None:
    with tempfile.TemporaryDirectory() as root:
        async with home_with_provider(Path(root)) as clawbus:
            await fill_home(clawbus.home, events, sessions)
            await clawbus.start_broker()
            memory = psutil.Process((await clawbus.start_service("memory")).pid)
            # The service reads the log once when it starts.
            counted = await clawbus.run("sql", "--json", "SELECT count(*) AS events FROM events")
            events = counted.json()[0]["events"]

            began, busy, peak = time.perf_counter(), processor_seconds(memory), 0
            rebuilding = asyncio.create_task(clawbus.run("rebuild", "--json"))
            while not (await asyncio.wait([rebuilding], timeout=0.1))[0]:
                peak = max(peak, memory.memory_info().rss)
            seconds, busy = time.perf_counter() - began, processor_seconds(memory) - busy
            assert rebuilding.result().json()["sessions"] == sessions

            print(f"{events:,} events in {seconds:.1f} s: {events / seconds:,.0f} a second")
            print(
                f"The memory service's processor time: {busy:.1f} s, or {events / busy:,.0f} events a second"
            )
            print(f"Its peak: {peak / 2**20:.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--sessions", type=int, default=200)
    asyncio.run(main(**vars(parser.parse_args())))
