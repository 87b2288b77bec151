"""The ledger covers what a provider really bills, and not much more."""

import asyncio
import random
import time
import uuid

import pytest

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.models import Cost
from clawbus_common.events.base import Origin
from clawbus_common.events.money import Charge
from clawbus_common.runtime.service import connect
from clawbus_runner.models.catalogue.prices import ConfiguredPrice
from clawbus_runner.money import ledger as ledger_module
from clawbus_runner.money.ledger import Ledger
from clawbus_runner.money.spending import spend
from tests.fakes.billing import (
    TELL_OF_CACHES,
    TELL_OF_COST,
    TELL_OF_THINKING,
    USAGES,
    WRONG,
    BillingProvider,
    Work,
)
from tests.support.harness import merged, until
from tests.support.ledger import charged, settlements
from tests.support.wires import BOTH_WAYS

WHOLE_ANSWER_USD = 0.8
A_SECOND_USD = 0.05
INPUT_USD = 0.02
"""At most, for these prompts."""


@pytest.fixture
async def billing():
    async with BillingProvider() as billing:
        yield billing


def use(gateway, billing, budget=None, **options):
    """Makes a fresh model that of a fresh agent, which alone has a limit."""
    model, config = billing.model(**options)
    gateway.new_agent(model=model, budget=budget or {}, config=merged(config, {"budget": {"dailyUsd": None}}))
    return model


async def is_refused(gateway, live):
    if live:
        return (await gateway.say_live("hi", session=uuid.uuid4().hex)).failure == "budget"
    return (await gateway.post("hi")).status_code == 402


async def calls_until_refused(gateway, billing, live):
    while not await is_refused(gateway, live):
        assert len(billing.calls) < 40
    return len(billing.calls)


def odd_work(chance, usage):
    work = Work(
        usage, words=chance.randint(150, 1500), shown_as=chance.choice(["content", "reasoning_content"])
    )
    if usage in TELL_OF_THINKING:
        work.thinking = chance.choice([0, chance.randint(1, 3000)])
    if usage in TELL_OF_CACHES:
        work.cached, work.cache_written = chance.randint(0, 400), chance.randint(0, 400)
    if usage in TELL_OF_COST:
        work.markup = chance.uniform(0.3, 3)
    return work


@BOTH_WAYS
async def test_each_call_is_charged_its_true_bill_however_its_usage_is_told(gateway, billing, live):
    chance, model = random.Random(live), use(gateway, billing)
    works = [odd_work(chance, usage) for usage in [*USAGES] * 2 if usage != "cost"]
    billing.script = iter(works).__next__
    for _ in works:
        await is_refused(gateway, live)
    settled = await settlements(gateway, model)
    for work, each in zip(works, settled, strict=True):
        most = work.usd * 1.5 + 0.1 if work.usage in (*WRONG, "only a total") else work.usd
        assert work.usd - 1e-9 <= each.charge.usd <= most + 1e-9, work
    answers = [each for each in await gateway.events("model.responded") if each.model == model]
    assert [each.usage for each in answers] == [each.usage for each in settled]


@pytest.mark.parametrize("seed", range(3))
async def test_a_budget_holds_under_odd_usage_and_broken_answers(gateway, billing, seed):
    chance, model = random.Random(seed), use(gateway, billing, {"dailyUsd": 2})

    def script():
        work = odd_work(chance, chance.choice([*TELL_OF_THINKING, *WRONG, *TELL_OF_CACHES]))
        work.ending = chance.choice(["stop"] * 5 + ["cut", "dropped"])
        # Nothing can foresee thinking that passes both the cap and all before it.
        work.thinking = min(work.thinking, 500) if work.ending == "stop" else 0
        return work

    billing.script = lambda: script() if billing.calls else Work("thinking in the total", thinking=600)
    await asyncio.gather(*(calls_until_refused(gateway, billing, live) for live in (False, True)))
    assert 0.3 < billing.bill <= min(2, await charged(gateway, model))


@BOTH_WAYS
@pytest.mark.parametrize("usage", ["thinking in the total", "honest"])
async def test_thinking_that_passes_the_cap_is_foreseen(gateway, billing, usage, live):
    model = use(gateway, billing, {"dailyUsd": 1.2})
    billing.script = lambda: Work(usage, words=200, thinking=3000)
    assert await calls_until_refused(gateway, billing, live) == 3
    assert await charged(gateway, model) == pytest.approx(billing.bill) and billing.bill < 1.2


async def test_one_costly_call_does_not_shut_a_small_budget(gateway, billing):
    use(gateway, billing, {"perTurnUsd": 0.3})
    billing.script = iter([Work("thinking in the total", words=10, thinking=2500), Work()]).__next__
    assert [await is_refused(gateway, False) for _ in range(2)] == [False, False]


@BOTH_WAYS
@pytest.mark.parametrize("priced", [True, False])
async def test_openrouters_cost_is_the_charge_and_a_budget_holds_by_it(gateway, billing, priced, live):
    model = use(gateway, billing, {"dailyUsd": 1}, provider="openrouter", priced=priced)
    billing.script = lambda: Work("cost", markup=8)
    assert await calls_until_refused(gateway, billing, live) == 3
    assert await charged(gateway, model) == pytest.approx(billing.bill) and billing.bill < 1


@BOTH_WAYS
async def test_a_dropped_connection_is_charged_its_input_and_its_time(gateway, billing, live):
    model, began = use(gateway, billing), time.monotonic()
    billing.script = lambda: Work(ending="dropped")
    await is_refused(gateway, live)
    most = len(billing.calls) * INPUT_USD + (time.monotonic() - began) * A_SECOND_USD
    assert 0 < billing.bill <= await charged(gateway, model) <= most


@pytest.mark.parametrize("shown_as", ["content", "reasoning_content"])
async def test_a_cut_stream_is_charged_what_had_arrived(gateway, billing, shown_as):
    model = use(gateway, billing)
    billing.script = iter([Work(words=3000, shown_as=shown_as, ending="cut"), Work()]).__next__
    await is_refused(gateway, True)
    assert billing.bill <= await charged(gateway, model) < WHOLE_ANSWER_USD


async def test_a_timeout_is_charged_its_time(gateway, billing):
    model, began = use(gateway, billing, timeoutSeconds=1), time.monotonic()
    billing.script = iter([Work(ending="silent"), Work(words=1)]).__next__
    await gateway.ask("hi")
    assert (
        billing.bill
        <= await charged(gateway, model)
        <= 2 * INPUT_USD + (time.monotonic() - began) * A_SECOND_USD
    )


async def test_a_stop_is_charged_its_time_and_nothing_while_the_call_waits_for_a_slot(gateway, billing):
    model, began = use(gateway, billing), time.monotonic()
    slots = LiveConfig(gateway.home).current.agents.defaults.max_concurrent
    billing.script = lambda: Work(ending="silent")

    async def reserved(count):
        return sum(each.charge.model == model for each in await gateway.events("money.reserved")) == count

    started = [await gateway.post("hi", background=True) for _ in range(slots)]
    await until(lambda: len(billing.calls) == slots)
    started.append(await gateway.post("hi", background=True))
    await until(lambda: reserved(slots + 1))
    await gateway.http.post(f"/v1/responses/{started.pop().json()['id']}/cancel")
    await until(lambda: any_failed(gateway, model))
    for response in started:
        await gateway.http.post(f"/v1/responses/{response.json()['id']}/cancel")
    most = slots * (INPUT_USD + (time.monotonic() - began + 1) * A_SECOND_USD)
    assert billing.bill <= await charged(gateway, model) <= most
    assert (
        sorted(each.outcome for each in await settlements(gateway, model)) == ["failed"] + ["unknown"] * slots
    )


async def any_failed(gateway, model):
    return any(
        e.charge.model == model and e.outcome == "failed" for e in await gateway.events("money.settled")
    )


@BOTH_WAYS
async def test_a_refusal_is_charged_by_its_usage_which_sql_shows_too(gateway, billing, live):
    model = use(gateway, billing)
    billing.script = lambda: Work(words=0, thinking=700, ending="content_filter")
    await is_refused(gateway, live)
    assert await charged(gateway, model) == pytest.approx(billing.bill)
    query = f"SELECT DISTINCT output_tokens FROM model_calls WHERE model = '{model}'"
    assert (await gateway.run("sql", query, "--json")).json() == [{"output_tokens": 700}]


async def test_a_reservation_without_a_caller_is_charged_only_what_it_can_have_cost(clawbus, monkeypatch):
    monkeypatch.setattr(ledger_module, "SWEEP_SECONDS", 0.05)
    await clawbus.start_broker()
    price = ConfiguredPrice(Cost(input=10, output=10))

    def spending(ledger, model):
        names = dict.fromkeys(("call", "agent_id", "cause", "model", "purpose"), model)
        return spend(
            ledger,
            price,
            Charge(audience="owner", day=ledger.today, **names),
            Origin(cause=model),
            1000,
            500_000,
        )

    async with connect("test", LiveConfig(clawbus.home)) as service:
        began = time.monotonic()
        async with Ledger(service).running() as dying:
            await (left_open := spending(dying, "killed")).__aenter__()
        async with Ledger(service).running() as ledger:
            assert 0.01 < await charged(clawbus, "killed") <= 0.01 + (time.monotonic() - began) * 0.005
            await left_open.__aexit__(None, None, None)

            # The stop comes after the broker has stored the reservation, and before the runner knows.
            append = service.log.append

            async def stopped(subject, event, *arguments, **options):
                record = await append(subject, event, *arguments, **options)
                # The ledger's own sweep may append meanwhile.
                if event.type != "money.reserved":
                    return record
                monkeypatch.setattr(service.log, "append", append)
                raise asyncio.CancelledError

            monkeypatch.setattr(service.log, "append", stopped)
            with pytest.raises(asyncio.CancelledError):
                await spending(ledger, "stopped").__aenter__()
            assert [(e.outcome, e.charge.usd) for e in await settlements(clawbus, "stopped")] == [
                ("failed", 0)
            ]
