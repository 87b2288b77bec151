"""Times opening a long session in the dashboard: from loading the address until its newest answer is drawn."""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

from benchmarks.filled_log import fill_home
from tests.support.harness import home_with_provider
from tests.system.dashboard.browser import chromium, visiting

DRAWN = "() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"


async def main(events: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus:
            [key] = await fill_home(clawbus.home, events, 1)
            await clawbus.start()
            # It answers once the projection has caught up, as it has in a gateway that was running.
            (await clawbus.http.get("/dashboard/api/sessions")).raise_for_status()
            async with chromium() as browser, visiting(browser, clawbus) as dashboard:
                # The list comes first, as it does for a user, so that Chromium's own start is not counted.
                await (await dashboard.open("sessions")).evaluate(DRAWN)
                opening = []
                for _ in range(rounds):
                    began = time.perf_counter()
                    page = await dashboard.open(f"sessions/{quote(key, safe='')}")
                    await page.locator(".event.answer").last.wait_for()
                    await page.evaluate(DRAWN)
                    opening.append(time.perf_counter() - began)
                began = time.perf_counter()
                await page.get_by_role("button", name="Prompt").last.click()
                await page.get_by_role("dialog").wait_for()
                prompt = time.perf_counter() - began
    print(
        f"a session of {events:,} events opens in {opening[0]:.2f} s the first time, "
        f"median {statistics.median(opening):.2f} s of {rounds}; its last prompt in {prompt:.2f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    asyncio.run(main(**vars(parser.parse_args())))
