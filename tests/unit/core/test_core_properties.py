import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.events.history import Compacted
from clawbus_common.events.session import RequestAbandoned
from clawbus_common.events.steering import CommandRequested
from clawbus_runner.core import tokens
from clawbus_runner.core.compaction.cuts import cut_points
from clawbus_runner.core.evolve import evolve
from clawbus_runner.core.prompt import build_prompt, rendered
from clawbus_runner.core.state import State
from tests.fakes.provider import history_fault
from tests.support.simulation import MODELS, Simulation


@pytest.mark.parametrize("fault_rate", [0.0, 0.005, 0.02])
async def test_any_order_of_deliveries_repeats_and_crashes_answers_in_order_with_no_effect_twice(fault_rate):
    effects = 0
    for seed in range(20):
        world = Simulation(random.Random(seed))
        messages = [f"m{number}" for number in range(5)]
        for index, message in enumerate(messages):
            world.send(message)
            for _ in range(world.random.choice([0, 30, 600])):
                await world.step(fault_rate)
            world.send(world.random.choice(messages[: index + 1]))
        await world.finish(fault_rate / 4)

        answers = [reply for reply in world.replies if not reply.approval]
        assert [message for reply in answers for message in reply.in_reply_to] == messages, seed
        assert fault_rate or all(reply.failure != "crash" for reply in answers), seed
        effects += len(world.effects)
    assert effects > 50


async def test_commands_queue_modes_and_compaction_in_any_order_leave_every_request_valid():
    seen = set()
    for seed in range(40):
        world = Simulation(random.Random(seed))
        mode = world.random.choice([None, "steer", "collect", "interrupt", "followup"])
        for number in range(14):
            command = world.random.choice(
                [None] * 6 + ["stop", "new", "compact", "approve", "approve", "status"]
            )
            if world.random.random() < 0.3:
                world.send(f"aside{number}", aside=True)
            world.send(f"m{number}", command, mode)
            for _ in range(world.random.choice([0, 60, 300, 900])):
                await world.step(0.02 if seed % 4 == 0 else 0.003)
        world.send("last", None, mode)
        await world.finish(0)

        answered = [message for reply in world.replies if not reply.approval for message in reply.in_reply_to]
        assert len(answered) == len(set(answered)) and "last" in answered, seed
        assert mode or len(answered) == 15, seed
        seen |= {record.event.type for record in world.records}
    assert seen >= {"history.compacted", "results.pruned", "turn.steered", "flush.ended", "timer.fired"}


async def test_giving_up_on_a_request_while_a_command_runs_leaves_the_command_its_own_answer():
    world = Simulation(random.Random(0), runners=1)
    world.send("m")
    while not any(record.event.type == "model.requested" for record in world.records):
        await world.step(0)
    world.crash()
    request = world.records[-1]
    world.send("c", "status")
    world.store(CommandRequested(id="command:c", message="c"), request.origin, len(world.records))
    world.store(
        RequestAbandoned(request=request.event.id, reason="crashed"), request.origin, len(world.records)
    )
    await world.finish(0)
    assert [(reply.in_reply_to, reply.failure) for reply in world.replies] == [
        (("c",), None),
        (("m",), "crash"),
    ]


async def test_every_place_where_history_can_be_cut_keeps_calls_with_their_results():
    cuts = 0
    for seed in range(10):
        world, state = Simulation(random.Random(seed)), State()
        for number in range(4):
            world.send(f"m{number}")
        await world.finish(0)
        for record in world.records:
            before, state = state, evolve(state, record)
            if record.event.type != "model.requested":
                continue
            for place in cut_points(before.history):
                cut = Compacted(text="summary", first_kept=before.history[place].seq)
                after = evolve(before, replace(record, event=cut))
                assert history_fault(rendered(after, "a/a", build_prompt(after, MODELS[0])).messages) is None
                cuts += 1
    assert cuts > 100


@given(st.text(), st.integers(1, 200), st.integers(-30, 500))
def test_a_shortened_text_fits_and_a_fitting_one_is_untouched(piece, repeats, limit):
    text = piece * repeats
    shortened = tokens.shorten(text, limit)
    assert tokens.count(shortened) <= max(limit, 30)
    assert shortened == text if tokens.count(text) <= limit or not text else "characters cut" in shortened
