"""One chaos run, from an empty home to the checker's verdict."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

from clawbus.history.replay import replay_all
from clawbus.host.nats_server.finding import Server
from clawbus.setup.new_home import prepare_home
from clawbus_common.bus.consumer import LEASE_SECONDS
from tests.fakes.telegram import FakeTelegram
from tests.support.harness import home_with_provider, until
from tests.system.chaos.checker import Evidence, violations
from tests.system.chaos.faults import FaultInjector
from tests.system.chaos.model import CALL_USD, COST, Model
from tests.system.chaos.people import People, plan_chats
from tests.system.chaos.stack import Stack

PATIENCE_SECONDS = 120
"""A run in which no answer comes for this long is given up."""


@dataclass
class Result:
    evidence: Evidence
    violations: list
    replayed: int
    exits: Counter
    tool_errors: Counter
    seconds: float
    server: Server

    @property
    def broken(self):
        return {promise for promise, _ in self.violations}


async def chaos(root, *, turns, faults, seed, cluster=False, without=(), goes_on=lambda answered: True):
    """Sends `turns` messages through the faults, and returns what the checker found.

    `without` names guards to remove. Once `goes_on` says no, nobody writes again, and the run winds down.
    """
    async with home_with_provider(root) as clawbus, FakeTelegram() as telegram:
        bot, outside, chats = telegram.add_bot(), root / "outside", plan_chats(turns, seed)
        model, people = Model(clawbus.provider, seed, outside), People(clawbus, bot, chats, outside)
        stack = Stack(
            clawbus, cluster=cluster, patches=[f"tests.system.chaos.guards:{name}" for name in without]
        )
        # Less than a call for each message, so it runs out in mid-run.
        budget = CALL_USD * 0.8 * sum(len(burst) for chat in chats[-2:] for burst in chat.plan)
        clawbus.configure(bus=stack.bus, **_config(people.chats.values(), telegram, bot, budget))
        prepare_home(clawbus.home)

        async def work():
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(FaultInjector(stack, people, model, bot).run(faults, turns))
                await asyncio.gather(*map(people.talk, chats))
                people.are_done = True
            for chat in people.chats.values():
                await people.wait(chat, chat.is_served)
            # A repeat would come with a redelivery.
            await asyncio.sleep(LEASE_SECONDS + 1)

        try:
            await stack.start()
            async with asyncio.TaskGroup() as tasks:
                helpers = [tasks.create_task(each) for each in (stack.supervise(), people.read_telegram())]
                await until(stack.is_ready, timeout=240)
                began, working = time.monotonic(), tasks.create_task(work())
                finished = await _while_answers_come(working, people, goes_on)
                seconds = time.monotonic() - began
                for task in (working, *helpers):
                    task.cancel()
        finally:
            stack.stop_services()

        evidence = Evidence(
            chats=list(people.chats.values()),
            histories=model.histories,
            effects=people.effects(),
            ran_unasked=people.ran_unasked,
            billed=model.billed["spare"],
            budget=budget,
            malformed=clawbus.provider.faults,
            faults=faults,
        )
        found = list(violations(evidence))
        if not finished:
            found.append(("stalled", f"no answer came for {PATIENCE_SECONDS} s"))
        replays = await _replay(clawbus)
        found += [("replay", f"{r.key}: {fault}") for r in replays if (fault := r.damage or r.difference)]
        return Result(evidence, found, len(replays), stack.exits, model.tool_errors, seconds, stack.server)


async def _while_answers_come(working, people, goes_on):
    answered, since = 0, time.monotonic()
    while not working.done() and time.monotonic() < since + PATIENCE_SECONDS:
        await asyncio.wait([working], timeout=1)
        if people.answered > answered:
            answered, since = people.answered, time.monotonic()
        if not goes_on(answered):
            people.are_done = True
    return working.done()


async def _replay(clawbus):
    async with clawbus.log() as log:
        return [each async for each in replay_all(log)]


def _config(chats, telegram, bot, budget):
    ids = [chat.id for chat in chats if chat.channel == "telegram"]
    models = [
        {"id": name, "contextWindow": 128_000, "maxTokens": 1024, "cost": COST} for name in ("main", "spare")
    ]
    return {
        "models": {"providers": {"fake": {"models": models}}},
        "budget": {"dailyUsd": None},
        "agents": {
            # It is about noon there, so no run sees the budget start again.
            "defaults": {"userTimezone": f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"},
            "list": [
                {"id": "main", "default": True},
                {"id": "thrifty", "model": "fake/spare", "budget": {"dailyUsd": budget}},
            ],
        },
        "bindings": [
            {
                "agentId": chat.agent,
                "match": {"channel": "telegram", "peer": {"kind": "direct", "id": str(chat.id)}},
            }
            for chat in chats
            if chat.agent != "main"
        ],
        "channels": {"telegram": {"botToken": bot.token, "apiRoot": telegram.url, "allowFrom": ids}},
        "commands": {"ownerAllowFrom": [f"telegram:{id_}" for id_ in ids]},
        "messages": {"queue": {"mode": "followup"}},
    }
