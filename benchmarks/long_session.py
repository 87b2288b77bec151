"""Compares the turns around the 1,000th of a session with those around the 20th."""

import asyncio
import statistics
import tempfile
from pathlib import Path

from benchmarks.turn import timed_turns
from tests.support.harness import home_with_provider

SAMPLE = 52
"""Two of the cycles in which the history grows and is summarised."""


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus:
            clawbus.provider.script = lambda request: "A summary." if request.is_summary else "An answer."
            await clawbus.start()
            await timed_turns(clawbus, "long", 1000 - SAMPLE // 2)
            early, late = [], []
            # Taken in alternation, so that a change in the machine's load hits both alike.
            for round_number in range(SAMPLE // 4):
                early += (await timed_turns(clawbus, f"short{round_number}", 22))[-4:]
                late += await timed_turns(clawbus, "long", 4)
    at_20, at_1000 = statistics.median(early), statistics.median(late)
    print(f"median turn 20: {at_20:.1f} ms, turn 1,000: {at_1000:.1f} ms, ratio {at_1000 / at_20:.2f}")


if __name__ == "__main__":
    asyncio.run(main())
