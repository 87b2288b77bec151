"""Runs turns through faults, and checks from outside that every promise held. Exits with 1 if one did not."""

import argparse
import asyncio
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.system.chaos.checker import copies
from tests.system.chaos.faults import plan_faults
from tests.system.chaos.guards import GUARDS
from tests.system.chaos.people import OVER_BUDGET, SET_ASIDE
from tests.system.chaos.run import Result, chaos


def report(result: Result) -> None:
    evidence = result.evidence
    chats, shown = evidence.chats, [each.text for chat in evidence.chats for each in chat.shown]
    kinds = Counter(kind for chat in chats for kind in chat.sent.values())
    struck = Counter(f"{each.kind} {each.target}" for each in evidence.faults if each.began)
    outcomes = Counter(outcome for chat in chats for outcome in chat.outcomes.values())
    lines = {
        "broker": str(result.server.version),
        "seconds": round(result.seconds),
        "messages": f"{kinds.total()} {dict(kinds)}",
        "faults": f"{struck.total()} {dict(sorted(struck.items()))}",
        "model calls": len(evidence.histories),
        "side effects": sum(evidence.effects.values()),
        "answers, with those of sub-agents and schedules": f"{outcomes.total()} {dict(outcomes)}",
        "tool errors": dict(result.tool_errors),
        "set aside": sum(SET_ASIDE in text for text in shown),
        "answers shown twice": sum(len(times) > 1 for chat in chats for times in copies(chat).values()),
        "budget": f"${evidence.billed:g} billed of ${evidence.budget:g}",
        "stopped by the budget": sum(OVER_BUDGET in text for text in shown),
        "processes that ended by themselves": dict(result.exits),
        "sessions replayed": result.replayed,
        "violations": len(result.violations),
    }
    for name, value in (*lines.items(), *result.violations):
        print(f"{name}: {value}")


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=2000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cluster", action="store_true", help="three brokers, three runners, and standbys")
    parser.add_argument("--without", action="append", default=[], choices=GUARDS, help="a guard to remove")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the home and all output")
    options = parser.parse_args()
    ending = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ending.set)

    def goes_on(answered: int) -> bool:
        print(f"{answered} answered", end="\r", file=sys.stderr)
        return not ending.is_set()

    with tempfile.TemporaryDirectory() as folder:
        result = await chaos(
            (options.keep or Path(folder)).resolve(),
            turns=options.turns,
            faults=plan_faults(options.faults, options.seed),
            seed=options.seed,
            cluster=options.cluster,
            without=options.without,
            goes_on=goes_on,
        )
    report(result)
    return int(bool(result.violations))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
