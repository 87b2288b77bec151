"""Adds many reminders to a running gateway, and times how long after its due time each one fires."""

import argparse
import asyncio
import statistics
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from clawbus_common.contracts.schedules import ADD_JOB, AddJobRequest
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Origin
from clawbus_common.events.schedules import Creator, RunStarted
from tests.fakes.telegram import FakeTelegram
from tests.support.harness import home_with_provider

SECONDS_TO_ADD_ONE = 0.02


def report(what: str, delays: list[float]) -> None:
    within = sum(delay <= 1 for delay in delays)
    print(
        f"{what}: {within} of {len(delays)} within 1 s; "
        f"median {statistics.median(delays) * 1000:.0f} ms, worst {max(delays) * 1000:.0f} ms"
    )


async def main(jobs: int, spread: float, chats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus, FakeTelegram() as telegram:
            bot = telegram.add_bot()
            for chat in range(1, chats + 1):
                bot.meet(chat)
            account = {"botToken": bot.token, "apiRoot": telegram.url, "allowFrom": [1]}
            clawbus.configure(channels={"telegram": account}, cron={"maxJobs": jobs})
            await clawbus.start()
            await bot.polling()
            first = datetime.now(UTC) + timedelta(seconds=3 + jobs * SECONDS_TO_ADD_ONE)
            due = [first + timedelta(seconds=spread * number / jobs) for number in range(jobs)]
            async with clawbus.log() as log:
                for number, time in enumerate(due):
                    wanted = AddJobRequest(
                        creator=Creator(audience=OWNER),
                        origin=Origin(cause="benchmark", audience=OWNER),
                        text=str(number),
                        at=time.isoformat(),
                        to=Address(channel="telegram", chat=str(number % chats + 1)),
                    )
                    await ADD_JOB.call(log, wanted)
            async with asyncio.timeout(600 + spread):
                while len(bot.sent) < jobs:
                    await asyncio.sleep(1)
            runs, replies = await clawbus.records(subjects.ALL_RUNS), await clawbus.records("out.telegram.>")
    assert sorted(int(sent.text.split()[0]) for sent in bot.sent) == list(range(jobs))
    print(f"{jobs} reminders for {chats} chats, due over {spread:g} s. Each arrived once.")
    report(
        "Run started",
        [(r.time - r.event.due).total_seconds() for r in runs if isinstance(r.event, RunStarted)],
    )
    report("Message stored", [(r.time - due[int(r.event.text.split()[0])]).total_seconds() for r in replies])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--spread", type=float, default=60, help="seconds; 0 makes all due at once")
    parser.add_argument("--chats", type=int, default=50)
    asyncio.run(main(**vars(parser.parse_args())))
