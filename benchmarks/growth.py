"""Measures what grows with use: a full home against a new one, the disk for each turn, and memory.

With no part named, it takes all of them. The model answers at once.
"""

import argparse
import asyncio
import os
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from benchmarks.grown_home import TURNS, grow, project, user_of
from benchmarks.turn import timed_turns
from tests.support.harness import Clawbus, home_with_provider

IDLE_SECONDS = 15
TURNS_A_ROUND = 20
AT_ONCE = 16
TURNS_A_SESSION = 25
READINGS = 10


@asynccontextmanager
async def new_home() -> AsyncIterator[Clawbus]:
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus:
            clawbus.provider.script = lambda request: "A summary." if request.is_summary else "An answer."
            yield clawbus


def memory(clawbus: Clawbus) -> tuple[float, float]:
    """The PSS of the whole process tree, and the broker's part of it, in MiB."""
    gateway = psutil.Process(clawbus.gateway.pid)
    sizes = [(each.name(), each.memory_full_info().pss) for each in (gateway, *gateway.children(True))]
    return sum(size for _, size in sizes) / 2**20, dict(sizes)["nats-server"] / 2**20


async def fill(kept: Path, sessions: int) -> None:
    """A fill that was cut short goes on from its draft."""
    draft = kept.with_suffix(".draft")
    if not draft.exists():
        async with new_home() as clawbus:
            await grow(clawbus, sessions)
            shutil.move(clawbus.home.root, draft)
    async with new_home() as clawbus:
        shutil.copytree(draft, clawbus.home.root, dirs_exist_ok=True)
        clawbus.configure()
        await project(clawbus)
        shutil.move(clawbus.home.root, kept)
    shutil.rmtree(draft)


async def compare(kept: Path, sessions: int, rounds: int) -> None:
    """The homes take turns, so that a change in the machine's load hits both alike."""
    async with new_home() as new, new_home() as full:
        shutil.copytree(kept, full.home.root, dirs_exist_ok=True)
        full.configure()
        os.sync()
        homes, cold = (new, full), rounds * TURNS_A_ROUND
        await new.start()
        for number in range(cold):
            await timed_turns(new, user_of(number), TURNS)
        await new.stop()
        figures: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
        for round_number in range(rounds):
            for side, clawbus in enumerate(homes):
                began = time.perf_counter()
                await clawbus.start()
                await clawbus.ask("Are you there?", user=f"first-{round_number}")
                figures["restart to first answer, s"][side].append(time.perf_counter() - began)
            await asyncio.sleep(IDLE_SECONDS)
            for side, clawbus in enumerate(homes):
                for name, size in zip(("idle memory, MiB", "  the broker"), memory(clawbus), strict=True):
                    figures[name][side].append(size)
            for number in range(round_number, cold, rounds):
                for side, clawbus in enumerate(homes):
                    first, *later = await timed_turns(clawbus, f"new-{number}", 3)
                    figures["first turn of a session, ms"][side].append(first)
                    figures["later turn, ms"][side].extend(later)
            for number in range(round_number, cold, rounds):
                for side, user in enumerate((number, number * sessions // cold)):
                    figures["cold turn in an old session, ms"][side].extend(
                        await timed_turns(homes[side], user_of(user), 1)
                    )
            for side, clawbus in enumerate(homes):
                figures["  the broker then, MiB"][side].append(memory(clawbus)[1])
            async with full.log() as log:
                events = await log.head()
            for clawbus in homes:
                await clawbus.stop()
    print(f"{'medians':32}{'new home':>10}{f'{events:,} events':>20}{'ratio':>8}")
    for name, sides in figures.items():
        small, large = map(statistics.median, sides)
        print(f"{name:32}{small:10.1f}{large:20.1f}{large / small:8.2f}")


async def disk(turns: int) -> None:
    """Counts what the broker stores, its own framing included, in a single session."""
    async with new_home() as clawbus:
        await clawbus.start()
        step, before = turns // READINGS, 0
        for done in range(step, turns + 1, step):
            await timed_turns(clawbus, "long", step)
            async with clawbus.log() as log:
                streams = await log.jetstream.streams_info()
            stored = sum(each.state.bytes for each in streams)
            print(f"turns {done - step + 1:,} to {done:,}: {(stored - before) / step:,.0f} bytes a turn")
            before = stored


async def soak(turns: int) -> None:
    """Sessions come and go, so that every cache is pushed to its limit."""
    async with new_home() as clawbus:
        await clawbus.start()
        began, batches = time.perf_counter(), max(1, turns // (AT_ONCE * TURNS_A_SESSION))
        for batch in range(1, batches + 1):
            users = (f"soak-{batch}-{number}" for number in range(AT_ONCE))
            await asyncio.gather(*(timed_turns(clawbus, user, TURNS_A_SESSION) for user in users))
            if batch % max(1, batches // READINGS) == 0:
                whole, broker = memory(clawbus)
                print(
                    f"{batch * AT_ONCE * TURNS_A_SESSION:,} turns, {time.perf_counter() - began:.0f} s: "
                    f"{whole:.0f} MiB, of which the broker {broker:.0f}",
                    flush=True,
                )


async def main(options: argparse.Namespace) -> None:
    everything = not (options.fill or options.compare or options.disk or options.soak)
    with tempfile.TemporaryDirectory() as scratch:
        kept = (options.keep or Path(scratch)) / f"{options.sessions}-sessions"
        if (everything or options.fill or options.compare) and not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            await fill(kept, options.sessions)
        if everything or options.compare:
            await compare(kept, options.sessions, options.rounds)
    if everything or options.disk:
        await disk(options.disk_turns)
    if everything or options.soak:
        await soak(options.soak_turns)
    print("Load averages: {:.1f}, {:.1f}, {:.1f}".format(*os.getloadavg()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which the full home is kept for later runs")
    parser.add_argument("--fill", action="store_true", help="only make the full home")
    parser.add_argument("--compare", action="store_true", help="turns, restarts and idle memory")
    parser.add_argument("--disk", action="store_true", help="bytes for each turn of a long session")
    parser.add_argument("--soak", action="store_true", help="memory over many turns")
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--disk-turns", type=int, default=1000)
    parser.add_argument("--soak-turns", type=int, default=20_000)
    asyncio.run(main(parser.parse_args()))
