"""Real runners over a log in memory, whose deliveries, pauses and crashes a random generator chooses."""

import asyncio
from collections import Counter
from datetime import UTC, datetime
from functools import partial

from clawbus_common.bus.consumer import Delivery, LeaseLost
from clawbus_common.bus.log import Conflict
from clawbus_common.events import session as events
from clawbus_common.events.base import OWNER, Address, Origin, Sender
from clawbus_common.events.codec import Record
from clawbus_common.events.grants import Grant
from clawbus_common.events.messages import (
    Aside,
    UserMessage,
)
from clawbus_common.events.steering import (
    ApprovalNeeded,
    CommandAnswered,
    CommandRequested,
    ReplyRequested,
    TimerFired,
    TimerSet,
)
from clawbus_runner.core import tokens
from clawbus_runner.core.prompt import PromptDraft, rendered
from clawbus_runner.core.tool_results import finished
from clawbus_runner.replay import Replay
from clawbus_runner.turns.runner import Runner
from tests.fakes.provider import history_fault

NOW = datetime(2026, 1, 1, tzinfo=UTC)
SUBJECT = "session.simulated"
MODELS = tuple(events.ModelSpec(ref=ref, context_window=1500, max_tokens=100) for ref in ("a/a", "b/b"))
SETTINGS = events.Settings(
    models=MODELS,
    max_steps=4,
    history_limit=4,
    prune_after_seconds=0,
    compaction=events.CompactionSettings(keep_recent_tokens=300, timeout_seconds=1, flush=True),
)


class Simulation:
    def __init__(self, random, runners=3):
        self.random = random
        self.records = []
        self.unacked = {}
        self.effects = Counter()
        self.replies = []
        self.faults = []
        self.runners = [Runner(self, self) for _ in range(runners)]
        self.tasks = {}

    async def pause(self):
        for _ in range(self.random.choice([0, 0, 1, 3, 40])):
            await asyncio.sleep(0)

    def store(self, event, origin, after=None):
        record = Record(len(self.records) + 1, SUBJECT, NOW, origin, after, event)
        self.records.append(record)
        self.unacked[record.seq] = 0
        return record

    def send(self, message_id, command=None, queue_mode=None, aside=False):
        kind = Aside if aside else partial(UserMessage, command=command, queue_mode=queue_mode)
        message = kind(
            id=message_id,
            session_key="agent:main:main",
            agent_id="main",
            reply_to=Address(channel="cli", chat="main"),
            sender=Sender(id="owner"),
            heading="Thu 2026-01-01",
            text=f"/{command}" if command else message_id + "字" * self.random.choice([0, 50, 2000]),
        )
        self.store(message, Origin(cause=message_id, audience=OWNER))

    async def read(self, subject, *, after):
        for record in self.records[after:]:
            await self.pause()
            yield record

    async def changes(self, subject, at_least_every):
        while True:
            yield
            await asyncio.sleep(0)

    async def append(self, subject, event, origin, *, after, lenders=()):
        await self.pause()
        if after != len(self.records):
            raise Conflict
        record = self.store(event, origin, after)
        await self.pause()
        return record

    async def perform(self, state, pending, claim):
        request = pending.request
        if isinstance(request, events.ToolRequested) and request.name != "read":
            if request.name == "exec" and request.id not in state.turn.approvals:
                return [
                    ApprovalNeeded(
                        request=request.id, code=request.id, grant=Grant(), question="?", expires=NOW
                    )
                ]
            await claim()
        await self.pause()
        results = self._results(state, request)
        await self.pause()
        return results

    def _results(self, state, request):
        match request:
            case events.TurnStarted():
                return [
                    events.SettingsChanged(settings=SETTINGS),
                    events.PromptChanged(size="full", system="system", tools=({"name": "write"},)),
                    events.ContextLoaded(request=request.id),
                ]
            case events.ModelRequested():
                return [self._model(state, request)]
            case events.ToolRequested():
                if request.name != "read":
                    self.effects[request.id] += 1
                return [finished(state, request.id, "ok", "done " * self.random.choice([1, 100, 1000]))]
            case TimerSet():
                return [TimerFired(request=request.id)]
            case CommandRequested():
                name, question = state.command.message.command, state.turn and state.turn.question
                verdict = (question.needed.code, "once") if question and name == "approve" else None
                effect = {"stop": "stop", "new": "reset"}.get(name)
                return [CommandAnswered(request=request.id, text="done", effect=effect, verdict=verdict)]
            case events.TurnEnded() | ReplyRequested():
                # As `Log.send_reply` does.
                if request.reply not in self.replies:
                    self.replies.append(request.reply)
                return [events.ReplyForwarded(request=request.id)]

    def _model(self, state, request):
        prompt = rendered(state, request.model, PromptDraft(state.sent, request.tools_seq))
        if fault := history_fault(prompt.messages) or (prompt.digest() != request.digest and "wrong digest"):
            self.faults.append(fault)
        if sum(map(tokens.count_message, prompt.messages)) + request.max_tokens > MODELS[0].context_window:
            self.faults.append("the request is larger than the window")
        if self.random.random() < 0.2:
            fault = self.random.choice(["transient", "transient", "unusable", "rejected", "overflow"])
            return events.ModelFailed(request=request.id, model=request.model, fault=fault, reason="scripted")
        calls = [
            events.ToolCall(
                id=f"{request.id}.c{index}",
                provider_id=f"p-{request.id}-{index}",
                name=self.random.choice(["read", "write", "exec"]),
                arguments=f'{{"path": "{self.random.choice("ab")}"}}',
            )
            for index in range(self.random.choice([0, 0, 1, 3]))
        ]
        text = self.random.choice(["", "answer", "answer", "answer"])
        return events.ModelResponded(request=request.id, model=request.model, text=text, calls=calls)

    def deliver(self, seq):
        """Hands an event to any runner that is not working on it, whether or not another one is."""
        index = self.random.randrange(len(self.runners))
        if (index, seq) in self.tasks:
            return
        count = self.unacked[seq] = self.unacked.get(seq, 0) + 1

        async def handle():
            try:
                await self.runners[index].handle(Delivery(self.records[seq - 1], count))
                await self.pause()
                self.unacked.pop(seq, None)
            except LeaseLost:
                pass
            except Exception as error:
                self.faults.append(repr(error))
                self.unacked.pop(seq, None)
            del self.tasks[index, seq]

        self.tasks[index, seq] = asyncio.create_task(handle())

    def crash(self):
        index = self.random.randrange(len(self.runners))
        for key in [key for key in self.tasks if key[0] == index]:
            self.tasks.pop(key).cancel()
        self.runners[index] = Runner(self, self)

    async def finish(self, fault_rate):
        while self.unacked or self.tasks:
            await self.step(fault_rate)
        replay = Replay()
        for record in self.records:
            replay.add(record)
        assert (self.faults, replay.damage, replay.difference) == ([], None, None)
        assert set(self.effects.values()) <= {1}

    async def step(self, fault_rate):
        """With probability `fault_rate`, something goes wrong in this step."""
        leased = {seq for _, seq in self.tasks}
        free = [seq for seq in self.unacked if seq not in leased]
        if self.random.random() < fault_rate:
            match self.random.choice(["crash", "lease expires", "acknowledgement lost"]):
                case "crash":
                    self.crash()
                case "lease expires" if leased:
                    self.deliver(self.random.choice(sorted(leased)))
                case "acknowledgement lost" if self.records:
                    self.deliver(self.random.choice(self.records).seq)
        elif free:
            self.deliver(self.random.choice(free))
        await asyncio.sleep(0)
