import asyncio
import json
import re
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from clawbus_bridge.dashboard import timeline
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Origin
from clawbus_common.events.history import FlushEnded
from tests.fakes.provider import Reply, call
from tests.support.bare_broker import stored_log
from tests.support.harness import until
from tests.system.dashboard.browser import HOSTILE

API = "/dashboard/api/sessions"
# Only output costs: a token of `main` is a cent, and one of `spare` a tenth of that.
MODELS = [
    {"id": name, "contextWindow": 128_000, "maxTokens": 20, "cost": {"input": 0, "output": price}}
    for name, price in (("main", 10_000), ("spare", 1000))
]
PRICED = {"models": {"providers": {"fake": {"models": MODELS}}}, "budget": {"dailyUsd": 1000}}
AGENTS = [{"id": "main", "subagents": {"allowAgents": ["coder"]}}, {"id": "coder", "model": "fake/spare"}]


@pytest.fixture
def key(gateway, user):
    gateway.configure(**PRICED, agents={"list": AGENTS})
    return f"agent:main:openresponses-user:{user}"


def route(key):
    return f"sessions/{quote(key, safe='')}"


async def get(gateway, path, **query):
    response = await gateway.http.get(f"{API}/{path}", params=query)
    assert response.status_code == 200, response.text
    return response.json()


def hiring(request):
    if "hired you" in request.system:
        return Reply("the code", usage=(10, 7))
    if "the code" in request:
        return Reply("It is done.", usage=(10, 9))
    return "I have started." if request.results else call("sessions_spawn", task="code it", agentId="coder")


async def test_a_search_leads_to_the_message_and_the_timeline_goes_on_live(dashboard, gateway, user, key):
    await gateway.ask("明天的火车几点开", user=user)
    await gateway.ask("something else", user=f"{user}-other")
    page = await dashboard.open("sessions")
    await expect(page.get_by_text("echo: something else")).to_be_visible()
    await page.get_by_role("searchbox").fill("火车")
    await expect(page.locator(".session")).to_have_count(1)
    await page.locator(".session").click()
    await expect(page.locator(".sought")).to_contain_text("火车")

    await gateway.ask("and the one after?", user=user)
    await expect(page.get_by_text("echo: and the one after?")).to_be_visible()
    await expect(page.locator(".cost")).to_have_text(["$0.0500", "$0.0500"])
    await expect(page.get_by_text("turn.ended").last).to_be_hidden()
    await page.get_by_role("button", name="All events").click()
    await expect(page.get_by_text("turn.ended").last).to_be_visible()


async def test_the_steps_of_a_message_span_agents_and_lead_to_the_prompt(dashboard, gateway, user, key):
    gateway.provider.script = hiring
    assert await gateway.ask("build it", user=user) == "It is done."
    models = [request.model for request in gateway.provider.requests]
    page = await dashboard.open(route(key))
    await page.get_by_role("button", name="Steps").click()
    await expect(page.locator(".lane > header > strong:first-of-type")).to_have_text(["main", "coder"])
    await expect(page.locator(".step.model")).to_have_count(len(models))
    await expect(page.locator(".step.tool")).to_contain_text("code it")
    await expect(page.locator(".step", has_text="Costliest")).to_contain_text("$0.0900")
    total = 0.05 * (models.count("main") - 1) + 0.09 + 0.007
    await expect(page.locator(".stat", has_text="Cost")).to_contain_text(f"${total:.2f}")
    await expect(page.get_by_text("running", exact=True)).to_have_count(0)

    await page.locator(".step.model", has_text="$0.0070").click()
    async with page.expect_download() as saving:
        await page.get_by_role("button", name="Save as JSON").click()
    saved = json.loads((await (await saving.value).path()).read_text())
    sent = gateway.provider.requests[models.index("spare")]
    assert (saved["messages"], saved["tools"]) == (sent.messages, sent.body["tools"])


async def test_a_prompt_shows_which_part_fills_it(gateway, user):
    workspace = gateway.new_agent()
    workspace.mkdir()
    (workspace / "AGENTS.md").write_text("Be brief.")
    (workspace / "long.txt").write_text("A line of a long file.\n" * 1500)
    gateway.provider.play(call("read", path="long.txt"), Reply("Read.", usage=(20_000, 5)))
    await gateway.ask("read it", user=user)
    key = (await gateway.http.get(API, params={"text": user})).json()["sessions"][0]["key"]
    first, last = [
        e["seq"] for e in (await get(gateway, "events", key=key))["events"] if e["type"] == "model.requested"
    ]

    prompt = await get(gateway, "prompt", key=key, at=last)
    assert (prompt["tokens"], prompt["parts"][0]["part"]) == (20_000, "results")
    assert sum(part["tokens"] for part in prompt["parts"]) == pytest.approx(20_000, abs=10)
    assert {"AGENTS.md", "Clawbus"} <= {part["name"] for part in prompt["parts"]}
    assert (await get(gateway, "prompt", key=key, at=first))["request"][
        "messages"
    ] == gateway.provider.requests[0].messages


async def test_a_stopped_turn_leaves_no_step_running(gateway, user, key):
    gateway.provider.script = lambda _: asyncio.Event().wait()
    asking = asyncio.create_task(gateway.post("think for ever", user=user))
    await until(lambda: gateway.provider.requests)
    cause = (await get(gateway, "events", key=key))["events"][0]["cause"]
    assert (await get(gateway, "waterfall", cause=cause))["steps"][-1]["end"] is None
    await gateway.ask("/stop", user=user)
    await asking
    steps = {step["kind"]: step for step in (await get(gateway, "waterfall", cause=cause))["steps"]}
    assert steps["model"]["failed"]
    assert steps["model"]["end"]


async def test_a_fork_goes_on_from_the_chosen_message(dashboard, gateway, user, key):
    for text in ("first", "second"):
        await gateway.ask(text, user=user)
    page = await dashboard.open(route(key))
    await page.get_by_role("button", name="Fork here").first.click()
    await page.get_by_role("dialog").get_by_role("button", name="Fork").click()
    await expect(page.get_by_role("link", name="Continue in chat")).to_be_visible()
    fork = await page.get_by_role("heading", level=1).inner_text()

    await gateway.ask("third", headers={"x-openclaw-session-key": fork})
    assert gateway.provider.requests[-1].said == ["first", "third"]
    await page.get_by_role("button", name="Prompt").click()
    await expect(page.get_by_role("dialog")).to_contain_text("echo: first")


async def test_a_rerun_is_shown_beside_the_recorded_turn(dashboard, gateway, user, key):
    gateway.provider.script = lambda request: f"said by {request.model}"
    await gateway.ask("who is it?", user=user)
    page = await dashboard.open(route(key))
    await page.get_by_role("button", name="Rerun").click()
    await page.get_by_label("Model").fill("fake/spare")
    await page.keyboard.press("Enter")
    await expect(page.locator(".run.before")).to_contain_text(re.compile(r"\$0\.0500.*said by main"))
    await expect(page.locator(".run.after")).to_contain_text(re.compile(r"\$0\.0050.*said by spare"))
    await expect(page.get_by_text("Different answer")).to_be_visible()


async def test_a_rerun_that_is_cancelled_sends_no_further_turn(dashboard, gateway, user, key):
    for text in ("first", "second"):
        await gateway.ask(text, user=user)
    release = asyncio.Event()

    async def held(_):
        await release.wait()
        return "again"

    gateway.provider.script = held
    page = await dashboard.open(route(key))
    await page.get_by_role("button", name="Rerun").click()
    await page.get_by_role("dialog").get_by_role("button", name="Rerun").click()
    await until(lambda: len(gateway.provider.requests) == 3)
    await expect(page.get_by_text("Running the turns")).to_be_visible()
    async with page.expect_event("requestfailed"):
        await page.get_by_role("button", name="Cancel").click()
    [fork] = (await gateway.http.get(API, params={"parent": key})).json()["sessions"]
    page = await dashboard.open(route(fork["key"]))
    release.set()
    await expect(page.get_by_text("reply.forwarded")).to_be_attached()
    await gateway.ask("meanwhile", user=user)
    assert [request.text for request in gateway.provider.requests[2:]] == ["first", "meanwhile"]


async def test_a_long_session_pages_both_ways(dashboard, gateway, user, key):
    texts = [f"message {number}" for number in range(35)]
    for text in texts:
        await gateway.ask(text, user=user)
    page = await dashboard.open(route(key))
    said = page.locator(".event.message .prose")
    assert 0 < await said.count() < len(texts) / 2
    await expect(page.get_by_text("echo: message 34")).to_be_in_viewport()
    for _ in range(2):
        await page.get_by_role("button", name="Show earlier").click()
        await expect(page.locator("[aria-busy]")).to_have_count(0)
    await expect(said).to_have_text(texts)

    first = (await gateway.records(subjects.session(key)))[0]
    page = await dashboard.open(f"{route(key)}?at={first.seq}")
    await expect(page.get_by_text("message 0", exact=True)).to_be_in_viewport()
    for _ in range(2):
        await page.get_by_role("button", name="Show later").click()
        await expect(page.locator("[aria-busy]")).to_have_count(0)
    await expect(said).to_have_text(texts)


async def test_hostile_text_stays_text_and_forgetting_clears_the_page(dashboard, gateway):
    name = "<img src=x onerror=console.error(4)>/../#?"
    gateway.provider.script = lambda r: HOSTILE if r.results else call("read", path=HOSTILE)
    await gateway.ask(HOSTILE, headers={"x-openclaw-session-key": name})
    page = await dashboard.open("sessions?q=onerror")
    planted = page.locator(":is(main, dialog) :is(img, script, a[href^=javascript])")

    async def shows_only_text(selector):
        await expect(page.locator(selector).last).to_contain_text("<img src=")
        await expect(planted).to_have_count(0)

    await shows_only_text(".session")
    await page.locator(".session").click()
    await shows_only_text(".answer .markdown p:not(.prose)")
    for label, selector in (("Steps", ".sessions-waterfall"), ("Prompt", ".sessions-prompt")):
        await page.get_by_role("button", name=label).last.click()
        await shows_only_text(selector)
        await page.keyboard.press("Escape")
    await page.get_by_role("button", name="Rerun").click()
    await page.get_by_role("dialog").get_by_role("button", name="Rerun").click()
    await shows_only_text(".run.after")
    await page.keyboard.press("Escape")

    key = await page.get_by_role("heading", level=1).inner_text()
    assert (await gateway.run("forget", key, "--yes")).code == 0
    await expect(page.get_by_text("This session has been forgotten")).to_be_visible()
    assert (await gateway.http.get(f"{API}/events", params={"key": key})).status_code == 404


async def test_bad_questions_are_refused_with_their_cause(gateway, user, key):
    await gateway.ask("hello", user=user)
    first = (await get(gateway, "events", key=key))["events"][0]["seq"]
    for path, query, status, cause in (
        ("events", {"key": "agent:main:nobody"}, 404, "no session"),
        ("event", {"key": key, "seq": first - 1}, 404, "no event"),
        ("event", {"key": key, "seq": 10**30}, 400, "seq"),
        ("prompt", {"key": key, "at": first}, 404, "no model request"),
    ):
        response = await gateway.http.get(f"{API}/{path}", params=query)
        assert response.status_code == status
        assert cause in response.json()["error"]["message"]


async def test_paging_back_finds_events_that_do_not_name_the_one_before(tmp_path):
    origin, own = Origin(cause="c", audience=OWNER), []
    async with stored_log(tmp_path) as log:
        for gap in (3, 0, 0, 1, 2, 40, 0, 7):
            for _ in range(gap):
                await log.append("session.other", FlushEnded(), origin)
            own.append(await log.append("session.own", FlushEnded(), origin))
        assert await timeline.page_before(log, own[-1], 100) == own
        assert await timeline.page_before(log, own[-2], 3) == own[-4:-1]
