import asyncio
import random
from datetime import UTC, datetime

import pytest

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.models import Models
from clawbus_common.events.base import OWNER, Origin, Usage
from clawbus_common.events.money import LEDGER_TOTALS, Charge
from clawbus_common.runtime.service import connect
from clawbus_runner.models.catalogue.openrouter_names import misspelling, through_openrouter
from clawbus_runner.models.catalogue.prices import price_of
from clawbus_runner.money import ledger as ledger_module
from clawbus_runner.money.ledger import Ledger, OverBudget
from clawbus_runner.money.spending import spend
from clawbus_runner.money.usage import ReportedUsage
from tests.fakes.provider import Failure, Reply, call
from tests.support.harness import merged, until

# Only output costs: a full answer of `main` is 10 cents, and one of `spare` a cent.
MODELS = [
    {"id": "main", "maxTokens": 1000, "cost": {"input": 0, "output": 100}},
    {"id": "spare", "maxTokens": 1000, "cost": {"input": 0, "output": 10}},
    {"id": "long", "maxTokens": 8000, "cost": {"input": 0, "output": 100}},
    {"id": "cached", "maxTokens": 1000, "cost": {"input": 10, "output": 0, "cacheRead": 1}},
    {"id": "free", "cost": {"input": 0, "output": 0}},
    {"id": "unpriced", "maxTokens": 1000},
]
PRICED = {"models": {"providers": {"fake": {"models": MODELS}}}, "budget": {"dailyUsd": None}}


def full_answer(request):
    return Reply("ok", usage=(10, request.body["max_tokens"]))


def agent_with(gateway, budget, config=None, **settings):
    gateway.provider.script = full_answer
    return gateway.new_agent(
        budget=budget, config=merged(PRICED, config or {}), **settings
    ).name.removeprefix("workspace-")


async def cost(gateway, *options):
    await until(lambda: all_settled(gateway))
    return (await gateway.run("cost", "--json", *options)).json()


async def all_settled(clawbus):
    last = {
        r.event.charge.call: r.event.type
        for r in await clawbus.records("control.ledger")
        if hasattr(r.event, "charge")
    }
    return "money.reserved" not in last.values()


async def test_at_the_limit_the_user_learns_which_budget_and_commands_still_work(gateway, user):
    agent = agent_with(gateway, {"dailyUsd": 0.25})
    assert [await gateway.ask(text, user=user) for text in ("one", "two")] == ["ok", "ok"]
    refusal = await gateway.post("three", user=user)
    assert refusal.status_code == 402
    assert "$0.20 of $0.25 for today (`agents.list[1].budget.dailyUsd`)" in refusal.text
    assert "$0.20 of $0.25" in await gateway.ask("/usage", user=user)
    assert len(gateway.provider.requests) == 2

    gateway.configure(**PRICED, agents={"list": [{"id": agent, "budget": {"dailyUsd": 1}}]})
    await gateway.ask("four", user=user)
    assert gateway.provider.requests[-1].said == ["one", "two", "three", "four"]
    assert (await cost(gateway, "--agent", agent))["totalUsd"] == pytest.approx(0.3)


async def test_the_output_is_capped_to_what_is_left(gateway):
    agent_with(gateway, {"monthlyUsd": 0.3}, model="fake/long")
    await gateway.ask("hi")
    assert gateway.provider.requests[0].body["max_tokens"] == 3000


async def test_with_money_for_one_more_call_one_of_five_sub_agents_makes_it(gateway):
    agent_with(gateway, {"perTurnUsd": 0.15}, model="fake/free", subagents={"model": "fake/main"})

    def script(request):
        if request.model == "main":
            return full_answer(request)
        if "unseen by the user" in request:
            return f"{sum('perTurnUsd' in text for text in request.said)} were stopped"
        return (
            "started"
            if request.results
            else Reply(calls=[("sessions_spawn", {"task": str(n)}) for n in range(5)])
        )

    gateway.provider.script = script
    for turns in (1, 2):
        assert await gateway.ask("go") == "4 were stopped"
        assert sum(request.model == "main" for request in gateway.provider.requests) == turns


async def test_a_call_waits_for_money_that_is_only_reserved(gateway):
    agent_with(gateway, {"dailyUsd": 0.15})
    running = most = 0

    async def short_answer(_):
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.05)
        running -= 1
        return Reply("ok", usage=(10, 10))

    gateway.provider.script = short_answer
    assert await asyncio.gather(*(gateway.ask("hi") for _ in range(5))) == ["ok"] * 5
    assert most == 1


async def test_an_unknown_price_is_never_nothing_and_the_token_cap_stops_it(gateway):
    agent = agent_with(gateway, {"dailyTokens": 30_000}, model="fake/unpriced")
    gateway.provider.script = lambda _: Reply("ok", usage=(12_000, 1000))
    statuses = [(response := await gateway.post("hi")).status_code for _ in range(3)]
    assert statuses == [200, 200, 402] and "dailyTokens" in response.text
    report = await cost(gateway, "--agent", agent)
    assert (report["totalUsd"], report["unpricedTokens"], report["byModel"][0]["usd"]) == (None, 26_000, None)
    shown = (await gateway.run("cost", "--agent", agent)).out
    assert "unknown" in shown and "$0" not in shown


async def test_a_refusal_costs_nothing_a_broken_answer_its_reservation_and_silence_an_estimate(gateway):
    agent = agent_with(gateway, {})
    gateway.provider.play(Failure(429), Reply("half", cut=True), Reply("word " * 100, usage=(0, 0)))
    await gateway.ask("hi")
    report = await cost(gateway, "--agent", agent)
    assert (report["calls"], report["unknownCalls"], report["unknownUsd"]) == (2, 1, pytest.approx(0.1))
    assert 0.11 <= report["totalUsd"] < 0.112


async def test_an_agent_drops_to_the_cheaper_tier_first_and_no_other_fallback_evades_the_limit(gateway):
    tiers = {"models": {"tiers": {"low": "fake/spare"}}}
    model = {"primary": "fake/main", "fallbacks": ["fake/unpriced"]}
    agent_with(gateway, {"dailyUsd": 0.225, "downgradeTo": "tier/low"}, tiers, model=model)
    assert [(await gateway.post("hi")).status_code for _ in range(5)] == [200, 200, 200, 200, 402]
    assert [request.model for request in gateway.provider.requests] == ["main", "main", "spare", "spare"]


async def test_a_guest_has_a_limit_of_their_own_and_the_owner_is_warned_once(channel, bot):
    channel.configure(
        allowFrom=[42, 4321], config=merged(PRICED, {"budget": {"people": {"*": {"dailyUsd": 1}}}})
    )
    channel.provider.script = full_answer
    bot.meet(42)
    for count in range(1, 12):
        bot.say(4321, "hi")
        await bot.texts(4321, count)
    assert [sent.text for sent in bot.sent_to(4321)][:10] == ["ok"] * 10
    assert 'budget.people["*"].dailyUsd' in bot.sent_to(4321)[10].text
    bot.say(4321, "/usage")
    assert "By agent" not in (await bot.texts(4321, 12))[-1]
    bot.say(42, "hi")
    warning, answer = await bot.texts(42, 2)
    assert ("80% used by person:telegram:4321" in warning, answer) == (True, "ok")


async def test_cost_explains_a_turn_and_says_what_the_cache_saved(gateway, user):
    agent = agent_with(gateway, {}, model="fake/cached")

    def script(request):
        if "hired you" in request.system or request.results or "unseen by the user" in request:
            return Reply("done", usage=(1000, 0), cached=500)
        return Reply(
            calls=[("read", {"path": "SOUL.md"}), ("sessions_spawn", {"task": "x"})], usage=(1000, 0)
        )

    gateway.provider.script = script
    await gateway.ask("go", user=user)
    turn = await cost(gateway, "--session", f"agent:{agent}:openresponses-user:{user}")
    parts = {part["name"]: part for part in turn["parts"]}
    assert set(parts) >= {"workspace files", "tool schemas", "history", "tool results"}
    assert sum(part["usd"] for part in parts.values()) == pytest.approx(0.01 + 2 * 0.0055)
    assert [(":subagent:" in row["name"], row["usd"]) for row in turn["subagents"]] == [
        (True, pytest.approx(0.0055))
    ]
    report = await cost(gateway, "--agent", agent)
    assert (report["totalUsd"], report["cacheSavedShare"]) == (
        pytest.approx(0.0265),
        pytest.approx(0.0135 / 0.04),
    )
    assert [len(report[f"by{group}"]) for group in ("Day", "Agent", "Model", "Person", "Task")] == [1] * 5


async def test_thirty_sessions_on_three_runners_never_pass_the_limit_with_kills_or_without(clawbus):
    clawbus.configure(**merged(PRICED, {"budget": {"dailyUsd": 1}}))
    await clawbus.start_broker()
    for name in ("router", "terminal-bridge", "memory"):
        await clawbus.start_service(name)
    runners = [await clawbus.start_service("agent-runner") for _ in range(3)]
    chance, billed, kill_at = random.Random(1), [], []

    async def provider(request):
        written = chance.randint(1, 300)
        billed.append(written * 100 / 1e6)
        # A request may still arrive from the runner that was killed before.
        if kill_at and len(billed) >= kill_at[0] and (victim := request.caller_among(runners)):
            kill_at.pop(0)
            runners.remove(victim)
            victim.kill()
        await asyncio.sleep(chance.random() / 50)
        reply = Reply("ok") if request.results else call("read", path="SOUL.md")
        reply.usage = (10, written)
        return reply

    async def until_refused(user):
        while (response := await clawbus.post("hi", user=user)).status_code == 200:
            pass
        assert response.status_code == 402, response.text

    clawbus.provider.script = provider
    await asyncio.gather(*(until_refused(f"u{number}") for number in range(30)))
    assert 0.9 < sum(billed) <= 1
    assert (await cost(clawbus))["totalUsd"] == pytest.approx(sum(billed))

    kill_at += [len(billed) + 5, len(billed) + 15]
    clawbus.configure(**merged(PRICED, {"budget": {"dailyUsd": 3}}))
    await asyncio.gather(*(until_refused(f"u{number}") for number in range(30)))
    report = await cost(clawbus)
    assert len(runners) == 1 and report["unknownCalls"] >= 2
    assert sum(billed) <= report["totalUsd"] <= 3
    await clawbus.assert_replays()


async def test_days_and_months_turn_in_the_users_zone_and_a_restart_keeps_the_totals(clawbus, monkeypatch):
    monkeypatch.setattr(ledger_module, "TOTALS_EVERY", 3)
    clawbus.configure(**merged(PRICED, {"budget": {"dailyUsd": 0.2, "monthlyUsd": 0.3}}))
    await clawbus.start_broker()
    config = LiveConfig(clawbus.home)
    price = price_of(None, config.current.models, "fake/main")

    async def calls_that_fit(time):
        """Each time with a new ledger, as after a restart."""
        now, made = datetime.fromisoformat(time).replace(tzinfo=UTC), 0
        async with connect("test", config) as service, Ledger(service, lambda: now).running() as ledger:
            with pytest.raises(OverBudget):
                while True:
                    fields = {
                        "agent_id": "main",
                        "audience": "owner",
                        "model": "fake/main",
                        "purpose": "answer",
                    }
                    charge = Charge(call=f"{time} {made}", cause=time, day=ledger.today, **fields)
                    async with spend(
                        ledger, price, charge, Origin(cause=time, audience=OWNER), 10, 1000
                    ) as spending:
                        spending.reported = ReportedUsage(Usage(input_tokens=10, output_tokens=1000))
                    made += 1
        return made

    # Midnight in Shanghai is 16:00 UTC.
    times = [
        "2026-01-30T15:00",
        "2026-01-30T15:59",
        "2026-01-30T16:00",
        "2026-01-31T15:59",
        "2026-01-31T16:00",
    ]
    assert [await calls_that_fit(time) for time in times] == [2, 0, 1, 0, 2]
    assert await clawbus.records(LEDGER_TOTALS)


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("qwen/qwen3-max", "dashscope/qwen3-max"),
        ("moonshotai/kimi-k2.5", "moonshot/kimi-k2.5"),
        ("anthropic/claude-sonnet-4.6", "anthropic/claude-sonnet-4-6"),
    ],
)
async def test_openrouters_spellings_get_the_right_one_elsewhere(gateway, name, right):
    assert f"Write {right}" in (await gateway.post("hi", headers={"x-openclaw-model": name})).text
    assert misspelling(right, Models()) is None
    assert through_openrouter(right, Models(), {}) == right


@pytest.mark.parametrize(
    "name", ["openai/gpt-5-chat", "google/gemini-2.5-pro", "moonshotai/kimi-k2.5", "qwen/qwen3-max"]
)
async def test_openrouters_spellings_work_as_written_through_it(gateway, name):
    base = gateway.home.config_file.read_text()
    gateway.home.config_file.write_text(
        base.replace('"fake": {', '"openrouter": {').replace("fake/main", name)
    )
    response = await gateway.post("hi")
    assert response.json()["metadata"]["answered_by"] == f"openrouter/{name}"
    assert gateway.provider.requests[0].model == name
    assert next(row for row in (await cost(gateway))["byModel"] if name in row["name"])["usd"] > 0
