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

KILL_IN_COMMAND = ("kill in a command", "agent-runner")
DECK = [
    *((kind, service) for kind in ("kill", "freeze", "cut") for service in SERVICES),
    *((kind, "agent-runner") for kind in ("kill", "freeze")),
    *((kind, "broker") for kind in ("kill", "kill", "freeze")),
    *((kind, fake) for kind in ("refuse", "drop") for fake in ("provider", "telegram")),
    KILL_IN_COMMAND,
]


@dataclass
class Fault:
    """One thing that goes wrong: its kind, what it hits, and when it did."""

    kind: str
    target: str
    chance: random.Random
    began: float | None = None
    ended: float | None = None

    @property
    def blow(self):
        return self.kind


def plan_faults(count, seed, deck=DECK):
    """Deals faults from a shuffled deck, so that each comes once before any comes twice."""
    chance, dealt = random.Random(seed), []
    while len(dealt) < count:
        dealt += chance.sample(deck, len(deck))
    return [Fault(*each, random.Random(chance.random())) for each in dealt[:count]]


class FaultInjector:
    """Kills, freezes and disconnects the stack's processes, and makes the fakes fail."""

    def __init__(self, stack, people, model, bot):
        self._stack = stack
        self._people = people
        self._model = model
        self._bot = bot
        # A cluster of three is meant to outlive the loss of one.
        self._one_broker = asyncio.Lock()
        self._one_command = asyncio.Lock()

    async def run(self, faults, turns):
        """Injects the faults, which may overlap. They are spread over answers, so a slow machine gets the same mix."""
        async with asyncio.TaskGroup() as tasks:
            for number, fault in enumerate(faults):
                while self._people.answered < 0.95 * turns * number / len(faults):
                    if self._people.are_done:
                        return
                    await asyncio.sleep(0.05)
                tasks.create_task(self._inject(fault))

    async def _inject(self, fault):
        if fault.kind == "kill in a command":
            async with self._one_command, self._people.command_under_way():
                await self._hit(fault, self._stack.named(fault.target))
        elif fault.target == "broker":
            async with self._one_broker:
                await self._hit(fault, [await self._stack.leader()])
        elif fault.target in SERVICES:
            await self._hit(fault, [fault.chance.choice(self._stack.named(fault.target))])
        else:
            fault.began = time.time()
            await (self._disturb_provider if fault.target == "provider" else self._disturb_telegram)(fault)
        fault.ended = time.time()

    async def _hit(self, fault, members):
        async with AsyncExitStack() as held:
            for member in members:
                await held.enter_async_context(member.busy)
            fault.began = time.time()
            if fault.kind == "cut":
                members[0].send(CUT_CONNECTIONS)
            elif fault.kind == "freeze":
                members[0].send(signal.SIGSTOP)
                # Some end before a lease does, and some after.
                await asyncio.sleep(fault.chance.uniform(1, 7))
                members[0].send(signal.SIGCONT)
            else:
                await asyncio.gather(*(member.kill() for member in members))
                await asyncio.sleep(fault.chance.uniform(0, 1))
                for member in members:
                    await member.start()

    async def _disturb_provider(self, fault):
        for _ in range(3):
            status = fault.chance.choice((429, 500, 502, 503))
            cut_off = Reply("An answer that breaks off in the middle", cut=True)
            self._model.failures.append(Failure(status) if fault.kind == "refuse" else cut_off)

    async def _disturb_telegram(self, fault):
        bot, status = self._bot, fault.chance.choice((429, 500, 502))
        if fault.kind == "drop":
            accept = fault.chance.random() < 0.5
            hooks = [bot.hang_up(method, accept=accept) for method in ("sendMessage", "getUpdates")]
        else:
            wait = {"retry_after": 1} if status == 429 else {}
            hooks = [
                bot.fail(method, status, "Try later", times=times, **wait)
                for method, times in (("sendMessage", 3), ("getUpdates", 1))
            ]
        await until(lambda: hooks[0].calls or self._people.are_done, timeout=None)
