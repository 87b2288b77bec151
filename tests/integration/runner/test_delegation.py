import asyncio
import json
import re

import pytest

from clawbus_common.events.messages import DelegatedTask, WorkReport
from tests.fakes.provider import Failure, Reply, call
from tests.support.harness import merged, until

AGENTS = [
    {"id": "main", "subagents": {"allowAgents": ["coder", "writer"]}},
    {"id": "coder", "model": "fake/spare", "description": "Writes code."},
    {"id": "writer"},
    {"id": "hermit"},
]
TEAM = {"agents": {"list": AGENTS}}
TALKING = {"tools": {"agentToAgent": {"enabled": True, "allow": ["main", "coder"]}}}


def speaker(request):
    return re.match(r"You are ([\w-]+)", request.system)[1]


def is_child(request):
    return "hired you" in request.system


def reports(request):
    """The reports that this turn is about, as (heading's first word, text)."""
    found = []
    for message in reversed(request.messages):
        match = re.match(r"\[(Result|Failure) of work[^\]]*\] (.*)", message["content"] or "", re.DOTALL)
        if not match:
            return sorted(found)
        found.append(match.groups())
    return found


def hiring(*tasks, child=lambda request: f"did {request.text}", **arguments):
    """A parent that hires one child for each task, and then repeats their reports."""

    def script(request):
        if is_child(request):
            return child(request)
        if found := reports(request):
            return "final: " + "; ".join(f"{kind} {text}" for kind, text in found)
        if request.text != "go":
            return f"echo: {request.text}"
        return (
            "I have started"
            if request.results
            else Reply(calls=[("sessions_spawn", {"task": t, **arguments}) for t in tasks])
        )

    return script


def never(_):
    return asyncio.Event().wait()


async def test_an_http_caller_gets_the_final_answer_with_all_results_and_one_failure_costs_no_other(gateway):
    gateway.provider.script = hiring(
        "a", "b", "c", child=lambda r: Failure(400) if r.text == "b" else f"did {r.text}"
    )
    answer = await gateway.ask("go")
    assert re.fullmatch(
        r"final: Failure No model could answer.*; Result did a; Result did c", answer, re.DOTALL
    )
    assert sum(not is_child(request) for request in gateway.provider.requests) == 3


async def test_a_result_that_the_provider_refuses_can_still_be_read(gateway, user):
    script = hiring("a")
    gateway.provider.script = lambda request: Failure(400) if reports(request) else script(request)
    assert (await gateway.post("go", user=user)).status_code == 502
    await gateway.ask("what came of it?", user=user)
    key = re.search(r"sessions_history can read: (\S+)\.", gateway.provider.requests[-1].said[-2])[1]
    assert "did a" in (await gateway.use_tools(("sessions_history", {"sessionKey": key}), user=user))[0]


async def test_a_bare_stop_reaches_an_agent_that_was_called_by_name(gateway, user):
    gateway.configure(**TEAM)
    gateway.provider.script = lambda request: never(request) if speaker(request) == "coder" else "ok"
    coding = asyncio.create_task(gateway.post("@coder a long task", user=user))
    await until(lambda: gateway.provider.requests)
    await gateway.ask("meanwhile", user=user)
    assert await gateway.ask("/stop", user=user) == "Stopped."
    assert (await coding).json()["error"]["type"] == "stopped"


async def test_children_run_at_the_same_time(gateway):
    everyone = asyncio.Barrier(8)

    async def child(request):
        await everyone.wait()
        return "ok"

    gateway.provider.script = hiring(*"abcdefghi", child=child)
    assert (await gateway.ask("go")).count("Result ok") == 8
    assert "maxChildrenPerAgent" in next(r for r in gateway.provider.requests if r.results).results[8]


async def test_a_child_has_its_own_model_and_workspace_and_narrower_tools(gateway):
    gateway.configure(**TEAM)
    gateway.provider.script = hiring("fix it", agentId="coder")
    assert await gateway.ask("go") == "final: Result did fix it"
    parent, child = gateway.provider.requests[0], next(filter(is_child, gateway.provider.requests))
    assert "- coder (sessions_spawn): Writes code." in parent.system and "hermit" not in parent.system
    assert (speaker(child), child.model, child.said) == ("coder", "spare", ["fix it"])
    assert set(parent.tools) - set(child.tools) == {"cron", "gateway", "sessions_send", "sessions_list"}
    assert any(
        "did fix it" in path.read_text()
        for path in (gateway.home.root / "workspace-coder/sessions").iterdir()
    )


@pytest.mark.parametrize(
    ("config", "tool", "arguments", "cause"),
    [
        ({}, "sessions_spawn", {"agentId": "nobody"}, "no agent 'nobody'"),
        ({}, "sessions_spawn", {"agentId": "hermit"}, "subagents.allowAgents"),
        ({}, "sessions_spawn", {"model": "openai/gpt-dear"}, "not in the config"),
        ({}, "sessions_send", {"agentId": "coder"}, "tools.agentToAgent.enabled"),
        (TALKING, "sessions_send", {"agentId": "hermit"}, "tools.agentToAgent.allow"),
        (TALKING, "sessions_send", {"sessionKey": "agent:coder:telegram:direct:7"}, "no session"),
        (
            merged(TALKING, {"tools": {"sessions": {"visibility": "tree"}}}),
            "sessions_send",
            {"agentId": "coder"},
            "tools.sessions.visibility",
        ),
        ({}, "sessions_history", {"sessionKey": "agent:coder:main"}, "tools.agentToAgent.enabled"),
    ],
)
async def test_a_refusal_names_the_missing_key(gateway, config, tool, arguments, cause):
    gateway.configure(**TEAM, **config)
    (result,) = await gateway.use_tools((tool, {"task": "x", "message": "x", **arguments}))
    assert cause in result
    assert len(gateway.provider.requests) == 2


async def test_a_child_that_never_ends_gives_one_failure_notice_and_is_stopped(gateway):
    gateway.provider.script = hiring("for ever", child=never, runTimeoutSeconds=1)
    assert re.fullmatch(
        "final: Failure It did not finish within its time limit[^;]*", await gateway.ask("go")
    )

    async def child_stopped():
        return any(
            e.reply.failure == "stopped" and e.reply.to.channel == "agent"
            for e in await gateway.events("turn.ended")
        )

    await until(child_stopped)


async def test_stop_ends_the_whole_tree(gateway, user):
    hung_up = asyncio.Event()

    async def child(request):
        if request.text == "middle":
            return "waiting" if request.results else call("sessions_spawn", task="leaf")
        try:
            return await never(request)
        finally:
            hung_up.set()

    gateway.provider.script = hiring("middle", child=child)
    asking = asyncio.create_task(gateway.post("go", user=user))
    await until(lambda: len(gateway.provider.requests) == 5)
    assert await gateway.ask("hello", user=user) == "echo: hello"
    assert await gateway.ask("/stop", user=user) == "Stopped."
    assert (await asking).json()["error"]["type"] == "stopped"
    await hung_up.wait()
    assert await gateway.ask("next", user=user) == "echo: next"
    assert len(gateway.provider.requests) == 7


async def test_the_subagents_command_lists_shows_and_kills(gateway, user):
    gateway.provider.script = hiring("endless task", child=never)
    asking = asyncio.create_task(gateway.ask("go", user=user))
    await until(lambda: len(gateway.provider.requests) == 3)
    work = re.search(r"- (\w+) \(running\).*: endless task", await gateway.ask("/subagents list", user=user))[
        1
    ]
    assert "endless task" in await gateway.ask(f"/subagents log {work}", user=user)
    assert await gateway.ask("/subagents kill all", user=user) == f"Killed: {work}."
    assert "Failure It was killed" in await asking
    assert "(ended)" in await gateway.ask("/subagents", user=user)


async def test_depth_and_hops_are_limited_for_all_that_one_message_causes(gateway):
    gateway.configure(agents={"defaults": {"subagents": {"maxSpawnDepth": 3, "maxHops": 9}}})

    def multiply(request):
        if request.results or reports(request):
            return "done"
        return Reply(calls=[("sessions_spawn", {"task": "more"})] * 2)

    gateway.provider.script = multiply
    assert await gateway.ask("go") == "done"
    requests = gateway.provider.requests
    assert sum(is_child(request) and len(request.messages) == 2 for request in requests) == 9
    assert any("maxHops" in result for request in requests for result in request.results)
    assert any("sessions_spawn" not in request.tools for request in requests)


async def test_a_colleague_answers_from_its_lasting_session_which_can_be_listed_and_read(gateway):
    gateway.configure(**TEAM, **TALKING)

    def script(request):
        if speaker(request) == "coder":
            return f"heard {request.said.count('ping')} pings"
        if found := reports(request):
            return f"later: {found[0][1]}"
        return (
            request.results[0]
            if request.results
            else call("sessions_send", agentId="coder", message="ping", timeoutSeconds=request.text)
        )

    gateway.provider.script = script
    assert await gateway.ask("60") == "heard 1 pings"
    assert await gateway.ask("0") == "later: heard 2 pings"
    listed, history = await gateway.use_tools(
        ("sessions_list", {"agentId": "coder"}), ("sessions_history", {"sessionKey": "agent:coder:main"})
    )
    assert "agent:coder:main" in [row["key"] for row in json.loads(listed)["sessions"]]
    assert history.endswith("ping\n\n[assistant] heard 2 pings")


@pytest.mark.parametrize("wait", [3600, 0])
async def test_two_agents_that_thank_each_other_for_ever_neither_deadlock_nor_pass_the_hop_limit(
    gateway, wait
):
    names = [f"polite{wait}", f"kind{wait}"]
    agents = {"list": [{"id": name} for name in names], "defaults": {"subagents": {"maxHops": 6}}}
    gateway.configure(agents=agents, tools={"agentToAgent": {"enabled": True}})

    def thank(request):
        other = names[speaker(request) == names[0]]
        return (
            "thanks"
            if request.results
            else call("sessions_send", agentId=other, message="thanks", timeoutSeconds=wait)
        )

    gateway.provider.script = thank
    both = [gateway.ask("go", headers={"x-openclaw-session-key": f"agent:{name}:main"}) for name in names]
    assert await asyncio.gather(*both) == ["thanks", "thanks"]
    letters = [
        e
        for e in await gateway.events("message.accepted")
        if e.agent_id in names and isinstance(e, DelegatedTask)
    ]
    assert len(letters) == 12


class TestOnTelegram:
    @pytest.fixture
    def host(self, clawbus):
        return clawbus

    async def test_a_result_that_comes_while_the_parent_is_busy_reaches_the_topic_once_after_a_crash(
        self, channel, bot
    ):
        clawbus, finish = channel.clawbus, asyncio.Event()
        await clawbus.start()

        async def child(_):
            await finish.wait()
            return "the result"

        script = hiring("task", child=child)
        clawbus.provider.script = lambda request: (
            never(request) if request.text == "busy" else script(request)
        )
        channel.configure(groups={"*": {"requireMention": False}})
        bot.say(channel.group, "go", sender=42, topic=31)
        await bot.texts(channel.group, 1)
        bot.say(channel.group, "busy", sender=42, topic=31)
        await until(lambda: clawbus.provider.requests[-1].text == "busy")
        finish.set()

        async def reported():
            return any(isinstance(event, WorkReport) for event in await clawbus.events("message.accepted"))

        await until(reported)
        await clawbus.kill()
        clawbus.provider.script = script
        await clawbus.start()
        await bot.texts(channel.group, 3)
        bot.say(channel.group, "end", sender=42, topic=31)
        assert await bot.texts(channel.group, 4) == [
            "I have started",
            "echo: busy",
            "final: Result the result",
            "echo: end",
        ]
        assert {sent.thread for sent in bot.sent} == {31}
        assert {str(record.origin.audience) for record in await clawbus.records("session.>")} == {
            f"group:telegram:{channel.group}"
        }
        await clawbus.assert_replays()


async def test_on_a_chat_results_that_come_together_are_answered_together_and_a_slow_one_holds_up_none(
    channel, bot
):
    finish = asyncio.Event()

    async def child(request):
        if request.text == "slow":
            await finish.wait()
        return request.text

    channel.provider.script = hiring("a", "b", "slow", child=child)
    bot.say(42, "go")
    assert await bot.texts(42, 2) == ["I have started", "final: Result a; Result b"]
    finish.set()
    assert (await bot.texts(42, 3))[2] == "final: Result slow"


async def test_an_agent_is_chosen_by_mention_or_keyword_with_no_model_call(channel, bot):
    channel.configure(
        config={**TEAM, "bindings": [{"agentId": "writer", "match": {"keywords": ["post", "文章"]}}]}
    )
    channel.provider.script = lambda request: f"{speaker(request)}: {request.text}"
    said = {"@Coder，fix it": "coder: fix it", "写一篇文章": "writer: 写一篇文章", "a Post": "writer: a Post"}
    said |= {"postpone": "main: postpone", "@nobody hi": "main: @nobody hi"}
    for count, (text, answer) in enumerate(said.items(), 1):
        bot.say(42, text)
        assert (await bot.texts(42, count))[-1] == answer
    bot.say(43, "@coder hi")
    assert await bot.texts(43, 1) == ["main: @coder hi"]
    assert await channel.clawbus.ask("@coder hi") == "coder: hi"
    assert len(channel.provider.requests) == 7


PIPELINES = {
    "pipelines": {
        "blog": {
            "steps": [
                "writer",
                {"agentId": "main", "review": True, "maxReturns": 1},
                {"agentId": "coder", "prompt": "Publish."},
            ]
        }
    },
    "bindings": [{"agentId": "main", "pipeline": "blog", "match": {"keywords": ["blog"]}}],
}


def blogging(*verdicts):
    remaining = list(verdicts)

    def script(request):
        if not is_child(request):
            if found := reports(request):
                return found[0][1]
            return "started" if request.results else call("pipeline", name="blog", task="cats")
        if speaker(request) == "writer":
            return f"draft {len(request.said)}" + (" shorter" if "too long" in request.text else "")
        return (
            remaining.pop(0)
            if speaker(request) == "main"
            else f"published {request.text.rpartition(chr(10))[2]}"
        )

    return script


@pytest.mark.parametrize("start", ["/pipeline blog cats", "a blog on cats", "use the tool"])
async def test_a_pipeline_keeps_its_order_and_a_review_sends_work_back(gateway, start):
    gateway.configure(**TEAM, **PIPELINES)
    gateway.provider.script = blogging("REVISE: too long", "**Approved.**")
    assert await gateway.ask(start) == "published draft 2 shorter"
    steps = [request for request in gateway.provider.requests if is_child(request)]
    assert [speaker(request) for request in steps] == ["writer", "main", "writer", "main", "coder"]
    assert all("cats" in request.text for request in steps) and steps[-1].text.startswith("Publish.")


async def test_work_that_is_never_approved_does_not_go_on(gateway):
    gateway.configure(**TEAM, **PIPELINES)
    gateway.provider.script = blogging("通过率太低", "Approved drafts need a title")
    message = (await gateway.post("/pipeline blog cats")).json()["error"]["message"]
    assert "stopped at step 2 (main)" in message and "draft 2" in message
    assert "coder" not in map(speaker, gateway.provider.requests)
    assert (
        "blog: writer → main → coder"
        in (await gateway.post("/pipeline nothing x")).json()["error"]["message"]
    )


async def test_the_steps_of_a_pipeline_count_as_hops(gateway):
    gateway.configure(**merged(TEAM, {"agents": {"defaults": {"subagents": {"maxHops": 2}}}}), **PIPELINES)
    gateway.provider.script = blogging("APPROVED")
    assert re.search("step 3.*maxHops", (await gateway.post("/pipeline blog cats")).text)
    assert len(gateway.provider.requests) == 2


async def test_the_model_for_sub_agents_has_fallbacks_and_leaves_a_specialist_its_own(gateway):
    cheap = {"primary": "fake/cheap", "fallbacks": ["fake/cheaper"]}
    gateway.configure(**merged(TEAM, {"agents": {"defaults": {"subagents": {"model": cheap}}}}))
    for agent in ("main", "coder"):
        gateway.provider.script = hiring(
            "x", agentId=agent, child=lambda r: Failure(400) if r.model == "cheap" else "ok"
        )
        assert await gateway.ask("go") == "final: Result ok"
    assert [request.model for request in filter(is_child, gateway.provider.requests)] == [
        "cheap",
        "cheaper",
        "spare",
    ]


async def test_a_tier_stands_for_the_default_model_until_it_is_set(gateway):
    agents = {"list": [{"id": "main", "model": "tier/high"}]}
    gateway.configure(agents=agents)
    await gateway.ask("one")
    gateway.configure(
        agents=agents, models={"tiers": {"high": {"primary": "fake/spare", "fallbacks": ["fake/third"]}}}
    )
    gateway.provider.play(Failure(400))
    await gateway.ask("two")
    assert [request.model for request in gateway.provider.requests] == ["main", "spare", "third"]
