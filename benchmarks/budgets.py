"""What budgets add to a turn, with a new ledger and with a long one."""

import argparse
import asyncio
import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from clawbus_common.events.base import Origin
from clawbus_common.events.money import LEDGER, Charge, MoneySettled
from tests.support.harness import Clawbus, home_with_provider

MODELS = [
    {"id": "free", "cost": {"input": 0, "output": 0}},
    {"id": "paid", "cost": {"input": 1, "output": 2}},
]


async def added_milliseconds(clawbus: Clawbus, label: str) -> None:
    """A free model's call reserves nothing and waits for nothing, so it is the baseline."""
    times: dict[str, list[float]] = {"free": [], "paid": []}
    for number in range(300):
        for model, samples in times.items():
            began = time.perf_counter()
            await clawbus.ask(
                "hi", user=f"{label}{model}{number // 20}", headers={"x-clawbus-model": f"fake/{model}"}
            )
            samples.append((time.perf_counter() - began) * 1000)
        clawbus.provider.requests.clear()
    free, paid = map(statistics.median, times.values())
    print(f"{label} ledger: median {paid:.1f} ms with budgets, {free:.1f} ms without: {paid - free:+.1f} ms")


async def main(entries: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus:
            budget = {"perTurnUsd": 1, "dailyUsd": 100, "monthlyUsd": 1000}
            clawbus.configure(models={"providers": {"fake": {"models": MODELS}}}, budget=budget)
            await clawbus.start()
            await added_milliseconds(clawbus, "new")
            fields = {
                "agent_id": "main",
                "audience": "owner",
                "cause": "earlier",
                "model": "fake/paid",
                "purpose": "answer",
            }
            charge = Charge(call="earlier", day=datetime.now(UTC).date(), usd=1e-6, **fields)
            async with clawbus.log() as log:
                for _ in range(entries // 100):
                    event, origin = MoneySettled(charge=charge, outcome="reported"), Origin(cause="earlier")
                    await asyncio.gather(*(log.append(LEDGER, event, origin) for _ in range(100)))
            await clawbus.run("cost")
            await added_milliseconds(clawbus, f"{entries:,}-entry")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=50_000)
    asyncio.run(main(**vars(parser.parse_args())))
