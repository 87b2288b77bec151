import asyncio
import re
from collections import Counter

import pytest

from tests.fakes.provider import Reply, call
from tests.support.harness import CLAWBUS, until
from tests.system.teams.scripts import (
    TIERS,
    contents,
    following,
    init_team,
    note,
    prompt_size,
    spawn_agents,
    speaker,
    step_of,
)

WAIT = "I have started."
PAGE = "projects/team/index.html"


def first_line(report):
    """Leaves out the list of the files that came with it."""
    return report.splitlines()[0]


def passing_on(name):
    return lambda request: f"{name}({first_line(request.text)})"


COMPLEX = {
    "main": [spawn_agents("ceo", task="Build a status page"), WAIT, passing_on("main")],
    "ceo": [
        Reply(
            calls=note("projects/team/decisions.md", "Go ahead.").calls
            + spawn_agents("coordinator", task="Go").calls
        ),
        WAIT,
        passing_on("ceo"),
    ],
    "coordinator": [
        spawn_agents("planner", "research", task="Prepare"),
        WAIT,
        lambda request: spawn_agents("coding", task=" + ".join(sorted(map(first_line, request.said[-2:])))),
        WAIT,
        lambda request: spawn_agents("qa", task=request.text),
        WAIT,
        note("projects/team/progress.md", "Checked."),
        passing_on("coordinator"),
    ],
    "planner": [note("projects/team/architecture.md", "One page."), "the plan"],
    "research": [note("projects/team/research/hosts.md", "Any host."), "the findings"],
    "coding": [lambda request: note(PAGE, f"<p>{request.text}</p>"), PAGE],
    "qa": [
        lambda request: call("read", path=request.text),
        lambda request: f"APPROVED {re.search('<p>(.*)</p>', request.results[0])[1]}",
    ],
}
TIER_OF = {"main": "low", "ceo": "mid", "coordinator": "low", "planner": "mid"}
TIER_OF |= {"research": "high", "coding": "high", "qa": "mid"}
ANSWER = "main(ceo(coordinator(APPROVED the findings + the plan)))"
WRITTEN = {
    "projects/team/decisions.md": "Go ahead.",
    "projects/team/architecture.md": "One page.",
    "projects/team/research/hosts.md": "Any host.",
    "projects/team/progress.md": "Checked.",
    PAGE: "<p>the findings + the plan</p>",
}


class Outcome:
    """What happens in a home from now on."""

    def __init__(self, clawbus):
        self.clawbus = clawbus
        self.before = contents(clawbus.home.root)

    @property
    def calls(self):
        return Counter((speaker(request), request.model) for request in self.clawbus.provider.requests)

    def changes(self):
        """The text added to each file, and the workspaces that got a dated summary."""
        added, summarised = {}, []
        for name, data in contents(self.clawbus.home.root).items():
            if data == self.before.get(name):
                continue
            if summary := re.fullmatch(r"workspace-(\w+)/sessions/\d{4}-\d\d-\d\d-.*\.md", name):
                summarised.append(summary[1])
            else:
                added[name] = data.removeprefix(self.before.get(name, b"")).decode().strip()
        return added, sorted(summarised)

    def assert_complex(self, times):
        assert self.calls == {(agent, TIER_OF[agent]): len(play) * times for agent, play in COMPLEX.items()}
        assert self.changes() == (WRITTEN, sorted(set(COMPLEX) - {"main"}))


@pytest.fixture
async def seven(gateway):
    gateway.configure(**TIERS)
    await init_team(gateway, "seven")
    return gateway


async def test_main_answers_a_simple_question_in_one_cheap_call(seven):
    outcome = Outcome(seven)
    assert await seven.ask("hi") == "echo: hi"
    assert (outcome.calls, outcome.changes()) == ({("main", "low"): 1}, ({}, []))
    (request,) = seven.provider.requests
    assert re.findall(r"^- (\w+) \(sessions_spawn\)", request.system, re.M) == [
        "ceo",
        "planner",
        "research",
        "coding",
        "qa",
    ]
    assert prompt_size(request) <= 12_000


async def test_a_medium_task_goes_to_one_specialist(seven):
    outcome = Outcome(seven)
    main = [spawn_agents("planner", task="Lay out the folders"), WAIT, passing_on("main")]
    seven.provider.script = following(
        {"main": main, "planner": [note("projects/team/tasks.md", "src/"), "done"]}
    )
    assert await seven.ask("How should I lay out my folders?") == "main(done)"
    assert outcome.calls == {("main", "low"): 3, ("planner", "mid"): 2}
    assert outcome.changes() == ({"projects/team/tasks.md": "src/"}, ["planner"])


async def test_a_complex_task_goes_down_the_chain_is_checked_and_comes_back_as_one_answer(seven):
    outcome = Outcome(seven)
    seven.provider.script = following(COMPLEX)
    assert await seven.ask("Build a status page") == ANSWER
    outcome.assert_complex(times=1)
    order = list(dict.fromkeys(map(speaker, seven.provider.requests)))
    assert (order[:3], order[5:]) == (["main", "ceo", "coordinator"], ["coding", "qa"])


async def test_each_role_has_only_its_own_tools_and_three_read_the_design_styles(seven):
    having = {"exec": [], "web_search": [], "sessions_spawn": [], "styles": []}
    index = "design-styles/DESIGN_INDEX.md"
    for agent in COMPLEX:
        read, written = await seven.use_tools(
            ("read", {"path": index}), ("write", {"path": index, "content": ""}), model=f"clawbus/{agent}"
        )
        assert "Cannot write" in written
        for name in {*seven.provider.requests[-1].tools, *["styles"] * ("minimal.md" in read)} & set(having):
            having[name].append(agent)
    assert having == {
        "exec": ["coding", "qa"],
        "web_search": ["research"],
        "sessions_spawn": ["main", "ceo", "coordinator"],
        "styles": ["planner", "coding", "qa"],
    }


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_the_outcome_is_the_same_when_the_runner_is_killed_at_every_model_call(clawbus):
    clawbus.configure(**TIERS)
    await init_team(clawbus, "seven")
    await clawbus.start_broker()
    await asyncio.gather(*map(clawbus.start_service, ("router", "terminal-bridge")))
    play, hanging, killed, answered = following(COMPLEX), set(), set(), set()

    async def hang_the_first_time(request):
        step = (speaker(request), step_of(request))
        if step not in killed:
            hanging.add(step)
            await asyncio.Event().wait()
        answered.add(step)
        return play(request)

    async def all_wait_for_the_model():
        """A kill in the middle of a write would rightly change the outcome, to "unknown"."""
        if not hanging or answered != killed:
            return False
        before = await clawbus.records("session.>")
        await asyncio.sleep(0.3)
        types = Counter(record.event.type for record in before)
        return (
            types["model.requested"] - types["model.responded"] == len(hanging)
            and types["tool.requested"] == types["tool.finished"]
            and len(await clawbus.records("session.>")) == len(before)
        )

    async def kill_at_each_step():
        while True:
            runner = await clawbus.spawn(CLAWBUS, "service", "run", "agent-runner")
            await until(all_wait_for_the_model)
            runner.kill()
            killed.update(hanging)
            hanging.clear()

    outcome = Outcome(clawbus)
    clawbus.provider.script = hang_the_first_time
    clawbus.http.timeout = 360
    async with asyncio.TaskGroup() as tasks:
        killer = tasks.create_task(kill_at_each_step())
        assert await clawbus.ask("Build a status page") == ANSWER
        killer.cancel()
    outcome.assert_complex(times=2)
    assert [reply.text for reply in await clawbus.events("reply.ready")] == [ANSWER]
    await clawbus.assert_replays()
