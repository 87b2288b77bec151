"""What goes wrong during a run, and when."""

import asyncio
import random
import signal
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass

from tests.fakes.provider import Failure, Reply
from tests.support.harness import SERVICES, until
from tests.system.chaos.network import CUT_CONNECTIONS

AMBUSH = ("ambush", "agent-runner")
DECK = [
    *((blow, service) for blow in ("kill", "freeze", "cut") for service in SERVICES),
    *((blow, "agent-runner") for blow in ("kill", "freeze")),
    *((blow, "broker") for blow in ("kill", "kill", "freeze")),
    *((blow, outsider) for blow in ("refuse", "drop") for outsider in ("provider", "telegram")),
    AMBUSH,
]


@dataclass
class Fault:
    blow: str
    target: str
    chance: random.Random
    began: float | None = None
    ended: float | None = None


def plan_faults(count, seed, deck=DECK):
    chance, dealt = random.Random(seed), []
    while len(dealt) < count:
        dealt += chance.sample(deck, len(deck))
    return [Fault(*each, random.Random(chance.random())) for each in dealt[:count]]


class Saboteur:
    def __init__(self, stack, people, model, bot):
        self._stack = stack
        self._people = people
        self._model = model
        self._bot = bot
        # A cluster of three is meant to outlive the loss of one.
        self._one_broker = asyncio.Lock()
        self._one_ambush = asyncio.Lock()

    async def run(self, faults, turns):
        """Faults are spread over the answers, not over time, so a slow machine gets the same mix. They overlap."""
        async with asyncio.TaskGroup() as tasks:
            for number, fault in enumerate(faults):
                while self._people.answered < 0.95 * turns * number / len(faults):
                    if self._people.are_done:
                        return
                    await asyncio.sleep(0.05)
                tasks.create_task(self._strike(fault))

    async def _strike(self, fault):
        if fault.blow == "ambush":
            async with self._one_ambush, self._people.command_under_way():
                await self._hit(fault, self._stack.named(fault.target))
        elif fault.target == "broker":
            async with self._one_broker:
                await self._hit(fault, [await self._stack.leader()])
        elif fault.target in SERVICES:
            await self._hit(fault, [fault.chance.choice(self._stack.named(fault.target))])
        else:
            fault.began = time.time()
            await (self._upset_provider if fault.target == "provider" else self._upset_telegram)(fault)
        fault.ended = time.time()

    async def _hit(self, fault, members):
        async with AsyncExitStack() as held:
            for member in members:
                await held.enter_async_context(member.busy)
            fault.began = time.time()
            if fault.blow == "cut":
                members[0].send(CUT_CONNECTIONS)
            elif fault.blow == "freeze":
                members[0].send(signal.SIGSTOP)
                # Some end before a lease does, and some after.
                await asyncio.sleep(fault.chance.uniform(1, 7))
                members[0].send(signal.SIGCONT)
            else:
                await asyncio.gather(*(member.kill() for member in members))
                await asyncio.sleep(fault.chance.uniform(0, 1))
                for member in members:
                    await member.start()

    async def _upset_provider(self, fault):
        for _ in range(3):
            status = fault.chance.choice((429, 500, 502, 503))
            cut_off = Reply("An answer that breaks off in the middle", cut=True)
            self._model.mishaps.append(Failure(status) if fault.blow == "refuse" else cut_off)

    async def _upset_telegram(self, fault):
        bot, status = self._bot, fault.chance.choice((429, 500, 502))
        if fault.blow == "drop":
            accept = fault.chance.random() < 0.5
            hooks = [bot.hang_up(method, accept=accept) for method in ("sendMessage", "getUpdates")]
        else:
            wait = {"retry_after": 1} if status == 429 else {}
            hooks = [
                bot.fail(method, status, "Try later", times=times, **wait)
                for method, times in (("sendMessage", 3), ("getUpdates", 1))
            ]
        await until(lambda: hooks[0].calls or self._people.are_done, timeout=None)
