"""Times what a confined `true` adds to a turn, beside a tool call that does next to nothing."""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from tests.fakes.provider import call
from tests.support.harness import home_with_provider

CALLS = {
    "process list": (lambda: call("process", action="list"), "There are no background commands."),
    "exec true": (lambda: call("exec", command="true"), "(no output)"),
}


async def main(turns: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in CALLS}
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus:
            await clawbus.start()
            for number in range(turns + 1):
                for name, (reply, result) in CALLS.items():
                    clawbus.provider.play(reply(), "Done.")
                    began = time.perf_counter()
                    await clawbus.ask("Go.", user=f"{name} {number // 10}")
                    times[name].append((time.perf_counter() - began) * 1000)
                    assert clawbus.provider.requests[-1].results[-1] == result
                    clawbus.provider.requests.clear()
    plain, confined = (statistics.median(each[1:]) for each in times.values())
    print(f"Median of {turns} turns: {plain:.1f} ms with `process list`, {confined:.1f} ms with `exec true`")
    print(f"A confined `true` adds {confined - plain:.1f} ms")
    print(f"The first, which starts the workbench, adds {times['exec true'][0] - plain:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100)
    asyncio.run(main(**vars(parser.parse_args())))
