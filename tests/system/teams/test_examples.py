import asyncio
import shutil

import pytest

from tests.fakes.provider import Failure, Reply, call
from tests.support.paths import ROOT
from tests.system.teams.scripts import following, spawn_agents, speaker

EXAMPLES = ROOT / "examples"


def load_example(gateway, name, **sections):
    """The example's own files, with only the port and the model replaced by the test's."""
    root = gateway.home.root
    shutil.copytree(EXAMPLES / name, root, ignore=shutil.ignore_patterns("clawbus.json"), dirs_exist_ok=True)
    shutil.copy(EXAMPLES / name / "clawbus.json", root / f"{name}.json5")
    gateway.configure(**{"$include": f"{name}.json5"}, **sections)


@pytest.mark.parametrize("name", ["supervisor", "router", "pipeline", "parallel"])
async def test_an_example_is_a_valid_home_as_it_is(clawbus, name):
    shutil.copytree(EXAMPLES / name, clawbus.home.root, dirs_exist_ok=True)
    clawbus.env["MODEL"] = "deepseek/deepseek-flash"
    result = await clawbus.run("config", "validate")
    assert (result.code, result.err) == (0, "")


async def test_the_supervisor_sends_work_back_before_the_user_sees_it(gateway):
    load_example(gateway, "supervisor")
    main = [
        spawn_agents("writer", task="A notice"),
        "Asked.",
        spawn_agents("writer", task="Name the day"),
        "Asked again.",
    ]
    writer = [lambda request: "Closed on Friday." if "day" in request.text else "Closed."]
    gateway.provider.script = following({"main": [*main, lambda request: request.text], "writer": writer})
    assert await gateway.ask("Write a notice") == "Closed on Friday."
    first, last = gateway.provider.requests[0], gateway.provider.requests[-1]
    assert "# Supervisor" in first and "- writer (sessions_spawn): Writes notices" in first
    assert last.said[1:] == ["Closed.", "Closed on Friday."]


async def test_the_router_picks_by_keyword_mention_and_chat_with_no_model_call(gateway, telegram):
    bot, group = telegram.add_bot(), -1001234567890
    settings = {"apiRoot": telegram.url, "botToken": bot.token, "allowFrom": [42]}
    load_example(
        gateway, "router", channels={"telegram": settings | {"groups": {"*": {"requireMention": False}}}}
    )
    gateway.provider.script = speaker
    said = ["Why does this Python bug happen?", "帮我写一篇文章", "@writer hello", "hello"]
    assert [await gateway.ask(text) for text in said] == ["coder", "writer", "writer", "main"]
    bot.say(group, "hello", sender=42)
    assert await bot.texts(group, 1) == ["coder"]
    assert len(gateway.provider.requests) == 5
    gateway.configure()


@pytest.mark.parametrize("start", ["/pipeline article Cats", "写稿：Cats", "Something on cats, please"])
async def test_the_pipeline_publishes_only_what_the_editor_approved(gateway, start):
    load_example(gateway, "pipeline")
    published = gateway.home.root / "workspace-publisher/published/cats.md"
    published.unlink(missing_ok=True)
    gateway.provider.script = following(
        {
            "main": [
                call("pipeline", name="article", task="Cats"),
                "Started.",
                lambda request: request.text.splitlines()[0],
            ],
            "writer": ["Cats sleep.", "Cats: they sleep."],
            "editor": ["REVISE: no title", "APPROVED"],
            "publisher": [
                lambda request: call(
                    "write", path="published/cats.md", content=request.text.splitlines()[-1]
                ),
                "Published.",
            ],
        }
    )
    assert await gateway.ask(start) == "Published."
    assert published.read_text() == "Cats: they sleep."
    steps = [agent for agent in map(speaker, gateway.provider.requests) if agent != "main"]
    assert steps == ["writer", "editor", "writer", "editor", "publisher", "publisher"]


async def test_the_analysts_work_at_once_and_one_failure_costs_no_other_result(gateway):
    load_example(gateway, "parallel")
    everyone = asyncio.Barrier(3)

    async def begin(request):
        await everyone.wait()
        return Failure(400) if "medium" in request.text else call("read", path=request.text)

    tasks = [{"agentId": "analyst", "task": f"offers/{size}.md"} for size in ("small", "medium", "large")]
    main = [
        Reply(calls=[("sessions_spawn", task) for task in tasks]),
        "Asked.",
        lambda r: "\n".join(r.said[1:]),
    ]
    gateway.provider.script = following(
        {"main": main, "analyst": [begin, lambda request: request.results[0]]}
    )
    answer = await gateway.ask("Compare the plans in offers/")
    assert "Small plan" in answer and "Large plan" in answer and answer.count("No model could answer") == 1
