import pytest

from clawbus_common.errors import ClawbusError
from clawbus_common.history import forks
from tests.fakes.provider import Reply, call, echo
from tests.support.harness import until

PRICED = [
    {"id": "main", "contextWindow": 128_000, "maxTokens": 1000, "cost": {"input": 0, "output": 100}},
    {"id": "spare", "contextWindow": 128_000, "maxTokens": 1000, "cost": {"input": 0, "output": 10}},
]
MODELS = {"models": {"providers": {"fake": {"models": PRICED}}}}


def into(key):
    return {"headers": {"x-openclaw-session-key": key}}


async def rerun(gateway, key, model="fake/spare", todays_workspace=False):
    async with gateway.log() as log:
        return await forks.rerun(log, key, model=model, todays_workspace=todays_workspace)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_a_cheaper_model_gets_the_same_prompts_and_the_recorded_results(gateway):
    key, provider = "agent:main:cheaper", gateway.provider
    gateway.configure(**MODELS)
    steps = [call("read", path="n.txt"), call("write", path="n.txt", content="2"), call("read", path="n.txt")]

    def script(request):
        if request.text != "count":
            return "an axolotl" if request.model == "spare" else "a pangolin"
        return steps[len(request.results)] if len(request.results) < 3 else "|".join(request.results)

    provider.script = script
    await gateway.ask("hello", **into(key))
    (gateway.workspace / "n.txt").write_text("1")
    await gateway.ask("count", **into(key))
    await gateway.ask("/new", **into(key))
    await gateway.ask("again", **into(key))
    recorded, replies = list(provider.requests), await gateway.events("reply.ready")
    (gateway.workspace / "n.txt").unlink()
    (gateway.workspace / "SOUL.md").write_text("Speak like a pirate.")
    files = files_in(gateway.workspace)

    result = (await gateway.run("replay", key, "--model", "fake/spare", "--json")).json()
    turns, asked = result["turns"], provider.requests[len(recorded) :]
    assert [(t["question"], t["sameAnswer"], t["sameTools"]) for t in turns] == [
        ("hello", False, True),
        ("count", True, True),
        ("again", False, True),
    ]
    assert (turns[1]["before"]["usd"], turns[1]["after"]["usd"]) == pytest.approx((0.002, 0.0002))
    assert {request.model for request in asked} == {"spare"}
    assert [(r.system, r.tools, r.said) for r in asked] == [(r.system, r.tools, r.said) for r in recorded]
    assert files_in(gateway.workspace) == files
    assert await gateway.events("reply.ready") == replies

    provider.script = echo

    async def search():
        query = {"query": "axolotl pangolin", "minScore": 0}
        (found,) = await gateway.use_tools(("memory_search", query), user="searcher")
        return "a pangolin" in found and found

    assert "an axolotl" not in await until(search)

    await gateway.ask("and for real?", **into(result["key"]))
    assert (provider.requests[-1].model, provider.requests[-1].said) == ("main", ["again", "and for real?"])


async def test_todays_workspace_changes_only_the_prompt(gateway):
    await gateway.ask("hello", **into("agent:main:today"))
    (gateway.workspace / "SOUL.md").write_text("Speak in haiku.")
    comparison = await rerun(gateway, "agent:main:today", None, True)
    request = gateway.provider.requests[-1]
    assert "Speak in haiku." in request.system and request.model == "main"
    assert comparison.turns[0].same_answer and not comparison.stopped


async def test_a_call_that_was_never_recorded_stops_the_rerun_and_does_not_run(gateway):
    key = "agent:main:strays"
    await gateway.use_tools(("write", {"path": "a.txt", "content": "a"}), **into(key))
    await gateway.ask("later", **into(key))
    gateway.provider.reset()
    gateway.provider.play(
        Reply(calls=[("write", '{"content":"a",  "path":"a.txt"}')]), call("write", path="b.txt", content="b")
    )

    result = await gateway.run("replay", key, "--model", "fake/spare")
    assert result.code == 1 and "turn 1 of 2" in result.err and "never recorded" in result.err
    assert len(gateway.provider.requests) == 2 and not (gateway.workspace / "b.txt").exists()


async def test_delegation_is_answered_from_the_record(gateway):
    key = "agent:main:delegates"

    def script(request):
        if request.text == "hire":
            return "waiting" if request.results else call("sessions_spawn", task="the job")
        return "the findings" if "the job" in request.text else echo(request)

    gateway.provider.script = script
    await gateway.ask("hire", **into(key))
    began = await gateway.events("work.began")
    comparison = await rerun(gateway, key)
    assert [turn.after.answer for turn in comparison.turns] == ["waiting", "echo: the findings"]
    assert await gateway.events("work.began") == began


async def test_compaction_in_a_rerun_saves_no_notes_and_leaves_no_summary(gateway):
    key = "agent:main:compacts"
    gateway.provider.script = lambda request: "short" if request.is_summary else echo(request)
    await gateway.ask("many words " * 100, **into(key))
    await gateway.ask("/compact", **into(key))
    files, asked = files_in(gateway.workspace), len(gateway.provider.requests)

    comparison = await rerun(gateway, key)
    assert comparison.turns[1].after.answer.startswith("Compacted")
    assert [(r.is_summary, r.is_flush) for r in gateway.provider.requests[asked:]] == [
        (False, False),
        (True, False),
    ]
    assert files_in(gateway.workspace) == files


async def test_a_budget_or_a_wrong_name_stops_it(gateway):
    key = "agent:main:limited"
    await gateway.ask("one", **into(key))
    await gateway.ask("two", **into(key))
    gateway.configure(**MODELS, budget={"dailyUsd": 0.000001})
    comparison = await rerun(gateway, key)
    assert [turn.after.failure for turn in comparison.turns] == ["budget"] and comparison.stopped
    assert len(gateway.provider.requests) == 2

    assert "is not a model" in (await rerun(gateway, key, "fake/")).stopped
    with pytest.raises(ClawbusError, match="There is no session"):
        await rerun(gateway, "agent:main:nobody")
