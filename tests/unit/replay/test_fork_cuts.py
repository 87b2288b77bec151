import random
from dataclasses import replace

from clawbus_common.events.base import OWNER, Origin
from clawbus_common.events.forks import SessionForked
from clawbus_common.events.messages import MessageAccepted
from clawbus_common.events.session import ModelRequested, ToolFinished
from clawbus_runner.core.decide import decide
from clawbus_runner.core.evolve import evolve
from clawbus_runner.core.inherited.forks import CUT_OFF
from clawbus_runner.core.prompt import PromptDraft, rendered
from clawbus_runner.core.state import State
from tests.fakes.provider import history_fault
from tests.support.simulation import Simulation


async def busy_session(seed):
    world = Simulation(random.Random(seed))
    mode = world.random.choice([None, "steer", "collect", "interrupt"])
    for number in range(8):
        command = world.random.choice([None] * 6 + ["stop", "new", "compact", "approve"])
        world.send(f"m{number}", command, mode)
        for _ in range(world.random.choice([0, 60, 300, 900])):
            await world.step(0.003)
    await world.finish(0)
    return world


def next_answer_request(world, state, last):
    """Sends a message to the fork, and plays on until the model is asked to answer it."""

    def add(event):
        return evolve(state, replace(last, seq=state.head + 1, event=event))

    first = next(record.event for record in world.records if isinstance(record.event, MessageAccepted))
    state = add(first.model_copy(update={"id": "new", "text": "go on", "command": None}))
    while not (isinstance(event := decide(state).event, ModelRequested) and event.purpose == "answer"):
        state = add(event)
        if getattr(event, "id", None) in state.pending:
            if event.type == "turn.ended":
                return None
            for result in world._results(state, event) if event.type != "timer.set" else ():
                state = add(result)
    state = add(event)
    return rendered(state, event.model, PromptDraft(state.sent, event.tools_seq))


async def test_a_cut_at_any_event_leaves_nothing_to_do_and_a_history_that_a_provider_takes():
    cut_at, closed_calls = set(), 0
    for seed in range(8):
        world, parent = await busy_session(seed), State()
        for record in world.records:
            parent = evolve(parent, record)
            forked = SessionForked(session_key="fork", agent_id="main", parent="main", at=record.seq)
            last = replace(record, seq=100_000, event=forked, origin=Origin(cause="fork", audience=OWNER))
            state = evolve(parent, last)
            assert decide(state) is None and not state.pending, (seed, record.seq)

            prompt = next_answer_request(world, state, last)
            assert prompt is None or history_fault(prompt.messages) is None, (seed, record.seq)
            if prompt:
                cut_at.add(record.event.type)
            results = [entry.event for entry in state.history if isinstance(entry.event, ToolFinished)]
            closed_calls += sum(result.text == CUT_OFF for result in results)
        assert world.faults == []
    assert closed_calls > 50
    assert cut_at >= {"tool.started", "approval.needed", "timer.set", "note.added", "history.compacted"}
