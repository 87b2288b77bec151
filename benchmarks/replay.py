"""Measures `clawbus replay` on many sessions and on one long one: events a second, and peak memory.

The time is the command's own processor time, start-up included. Each log is replayed at two sizes, to
show whether memory grows with it.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.filled_log import fill
from tests.support.harness import CLAWBUS, Clawbus, home_with_provider

EVENTS_IN_A_SHORT_SESSION = 100

# A child's peak memory starts at its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss, file=sys.stderr)
"""


def measure(clawbus: Clawbus, *arguments: str) -> str:
    command = [sys.executable, "-c", MEASURE, CLAWBUS, "replay", *arguments, "--strict", "--json"]
    result = subprocess.run(command, env=clawbus.env, capture_output=True, text=True, check=True)
    events = sum(session["events"] for session in json.loads(result.stdout))
    seconds, peak = map(float, result.stderr.split())
    mebibytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{events:,} events, {events / seconds:,.0f} a second, peak {mebibytes:.0f} MiB"


async def run(events: int, sessions: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus:
            await clawbus.start_broker()
            async with clawbus.log() as log:
                keys = await fill(log, events, sessions)
            if sessions > 1:
                print(f"--all, {sessions:,} sessions: {measure(clawbus, '--all')}")
                return
            print(f"one session: {measure(clawbus, keys[0])}")
            exported = str(Path(folder, "session.jsonl"))
            (await clawbus.run("export", keys[0], "--out", exported, "--json")).json()
            print(f"one session, --file: {measure(clawbus, '--file', exported)}")


async def main(events: int) -> None:
    for size in (events // 4, events):
        await run(size, max(2, size // EVENTS_IN_A_SHORT_SESSION))
        await run(size, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    asyncio.run(main(**vars(parser.parse_args())))
