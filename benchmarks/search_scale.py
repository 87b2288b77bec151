"""Times searches and turns beside a large memory, and weighs the memory service.

The lines are made up, and their vectors come from a fake provider: sums of a random vector for each word.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import tempfile
import time
import zlib
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import psutil

from benchmarks.timing import timed
from tests.support.harness import SERVICES, Clawbus, home_with_provider, until

LINES_PER_DAY = 100
DIMENSIONS = 384
chance = random.Random(1)
WORDS = [f"w{number}" for number in range(15_000)]
WORDS[1::2] = ["".join(chr(0x4E00 + chance.randrange(3000)) for _ in range(2)) for _ in WORDS[1::2]]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
PLACES = {word: place for place, word in enumerate(WORDS)}
DIRECTIONS = np.random.default_rng(1).integers(-9, 10, (len(WORDS), DIMENSIONS), dtype=np.int16)


def embed(text: str) -> list[float]:
    places = [PLACES.get(word, zlib.crc32(word.encode()) % len(WORDS)) for word in set(text.split())]
    return DIRECTIONS[places].sum(axis=0).astype(float).tolist()


def write_notes(folder: Path, count: int) -> list[str]:
    lines = [" ".join(chance.choices(WORDS, cum_weights=ZIPF, k=chance.randint(8, 30))) for _ in range(count)]
    folder.mkdir(parents=True)
    for day, start in enumerate(range(0, count, LINES_PER_DAY)):
        note = folder / f"{date(2020, 1, 1) + timedelta(day)}.md"
        note.write_text("\n".join(lines[start : start + LINES_PER_DAY]), encoding="utf-8")
    return lines


def report(name: str, times: list[float]) -> None:
    p95 = statistics.quantiles(times, n=20)[-1]
    print(f"{name}: median {statistics.median(times):.1f} ms, p95 {p95:.1f} ms", flush=True)


async def search(clawbus: Clawbus, query: str) -> list[dict[str, str]]:
    answer = (await clawbus.http.post("/api/memory/search", json={"query": query})).raise_for_status().json()
    return answer["results"]


async def main(lines: int, searches: int, keywords_only: bool) -> None:
    with tempfile.TemporaryDirectory() as root:
        async with home_with_provider(Path(root)) as clawbus:
            model = {} if keywords_only else {"provider": "fake", "model": "embed"}
            clawbus.configure(agents={"defaults": {"memorySearch": model}})
            clawbus.provider.embedder = embed
            await clawbus.start_broker()
            services = {
                name: await clawbus.start_service(name) for name in SERVICES if "telegram" not in name
            }
            memory, users = psutil.Process(services["memory"].pid), map(str, itertools.count())
            report("Turns before", [await timed(clawbus.ask("hello", user=next(users))) for _ in range(40)])

            written = write_notes(clawbus.workspace / "memory", lines)
            began, peak, turns = time.monotonic(), 0, []
            indexing = asyncio.create_task(clawbus.run("memory", "index", "--json"))
            while not indexing.done():
                turns.append(await timed(clawbus.ask("hello", user=next(users))))
                peak = max(peak, memory.memory_info().rss)
                await asyncio.sleep(0.5)
            print(
                f"Indexed {indexing.result().json()[0]['lines']:,} lines in {time.monotonic() - began:.0f} s"
            )
            report("Turns meanwhile", turns)

            times, hits, busy = [], 0, sum(memory.cpu_times()[:2])
            for line in chance.sample(written, searches):
                asking = asyncio.create_task(search(clawbus, " ".join(chance.sample(line.split(), 6))))
                times.append(await timed(asking))
                hits += any(line in found["snippet"] for found in asking.result())
                peak = max(peak, memory.memory_info().rss)
            report(f"Searches, of which {hits / searches:.0%} found their line", times)
            each = (sum(memory.cpu_times()[:2]) - busy) / searches * 1000
            print(f"The memory service's processor time: {each:.1f} ms a search")
            (clawbus.workspace / "memory/2020-01-01.md").write_text("zebra")

            async def shows() -> bool:
                return any("zebra" in found["snippet"] for found in await search(clawbus, "zebra"))

            print(f"An edit showed after {await timed(until(shows)):.0f} ms")
            print(f"The memory service's peak: {peak / 2**20:.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=100_000)
    parser.add_argument("--searches", type=int, default=300)
    parser.add_argument("--keywords-only", action="store_true")
    asyncio.run(main(**vars(parser.parse_args())))
