import asyncio
import uuid
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from tests.fakes.provider import Failure, Reply, call
from tests.support.harness import until
from tests.system.dashboard.browser import HOSTILE


@pytest.fixture
def key():
    return f"agent:main:test:{uuid.uuid4().hex}"


@pytest.fixture
async def page(dashboard, key):
    return await dashboard.open(f"chat/{quote(key)}")


async def say(page, text):
    box = page.get_by_label("Message", exact=True)
    await box.fill(text)
    await box.press("Enter")
    await expect(box).to_have_value("")


async def test_an_answer_streams_with_its_tools_and_is_there_after_a_reload(gateway, page):
    finish = asyncio.Event()
    gateway.provider.play(
        call("write", path="list.md", content="milk"), Reply("**Saved** 了", ends_after=finish)
    )
    await say(page, "note the milk")
    await expect(page.locator(".reply strong")).to_have_text("Saved")
    await expect(page.locator(".tool[data-outcome=ok] summary")).to_contain_text("list.md")
    await expect(page.get_by_role("button", name="Stop")).to_be_visible()
    finish.set()
    for _ in range(2):
        await expect(page.get_by_role("log").locator(".reply .markdown")).to_have_text(["Saved 了"])
        await expect(page.locator(".reply")).to_have_count(1)
        await expect(page.locator(".message")).to_have_text(["note the milk"])
        await expect(page.locator(".tool")).to_have_count(1)
        await expect(page.get_by_role("button", name="Stop")).to_be_hidden()
        await page.reload()


async def test_stop_ends_the_turn_and_a_failure_is_shown(gateway, page):
    never = asyncio.Event()
    gateway.provider.play(Reply("Once upon", ends_after=never), Failure(400))
    await say(page, "a long story")
    await expect(page.get_by_text("Once upon")).to_be_visible()
    await page.get_by_role("button", name="Stop").click()
    await expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    await expect(page.get_by_text("Once upon")).to_be_hidden()
    never.set()
    await say(page, "again")
    await expect(page.locator(".notice.bad")).to_contain_text("scripted failure")


@pytest.mark.parametrize(("choice", "runs"), [("Allow once", True), ("Deny", False)])
async def test_an_approval_is_answered_with_a_button_after_a_reload_too(
    gateway, page, tmp_path, choice, runs
):
    gateway.provider.play(
        call("exec", command=f"touch {tmp_path}/made", needs={"folders": [str(tmp_path)]}), "over"
    )
    await say(page, "go")
    await expect(page.locator(".approval.open")).to_contain_text(f"touch {tmp_path}/made")
    await page.reload()
    await page.get_by_role("button", name=choice).click()
    await expect(page.locator(".reply").last).to_contain_text("over")
    await expect(page.get_by_role("button", name=choice)).to_be_hidden()
    await expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    assert (tmp_path / "made").exists() == runs


async def test_a_sub_agents_approval_is_answered_here_too(gateway, page, tmp_path):
    def team(request):
        if request.text == "work":
            return "written" if request.results else call("write", path=f"{tmp_path}/new/made", content="x")
        if request.text == "go":
            return "NO_REPLY" if request.results else call("sessions_spawn", task="work")
        return "over"

    gateway.provider.script = team
    await say(page, "go")
    await expect(page.locator(".approval.open")).to_contain_text(f"{tmp_path}/new/made")
    await page.reload()
    await page.get_by_role("button", name="Allow for this task").click()
    await expect(page.locator(".reply").last).to_contain_text("over")
    await expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    assert (tmp_path / "new/made").exists()


async def test_a_file_reaches_the_model_and_a_bad_one_is_named(gateway, page):
    files = {"菜单.txt": "红烧肉".encode(), "nothing.txt": b""}
    await page.locator("input[type=file]").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )
    await expect(page.get_by_role("alert")).to_have_text("nothing.txt is empty.")
    await page.get_by_role("button", name="Send").click()
    await expect(page.locator(".message .chip")).to_have_text(["菜单.txt"])
    await until(lambda: gateway.provider.requests)
    assert "红烧肉" in gateway.provider.requests[0]


async def test_enter_does_not_send_while_an_input_method_composes(gateway, page):
    box = page.get_by_label("Message", exact=True)
    await box.fill("ni")
    await box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    await box.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    await say(page, "你好")
    await expect(page.locator(".message")).to_have_text(["你好"])


async def test_hostile_text_stays_text(gateway, page):
    gateway.provider.play(call("read", path=HOSTILE), f"{HOSTILE} [fine](https://example.org/)")
    await say(page, HOSTILE)
    await expect(page.get_by_role("log").get_by_role("link", name="fine")).to_be_visible()
    await expect(page.locator(".message")).to_have_text(HOSTILE)
    await expect(page.locator(".reply")).to_contain_text("<script>console.error(2)</script>")
    assert await page.locator(".transcript :is(img, script, a:not([href^=http], .earlier))").count() == 0


async def test_a_reminder_and_a_message_from_another_channel_arrive_and_forgetting_clears_them(
    dashboard, gateway
):
    gateway.new_agent()
    page = await dashboard.open("chat")
    agent = await page.get_by_label("Agent").input_value()
    await gateway.ask("from a script", headers={"x-clawbus-session-key": "main"})
    await expect(page.locator(".message")).to_have_text(["from a script"])
    gateway.provider.play("Drink some water")
    schedule = ("--every", "1d", "--session", "main", "--message", "remind me")
    job = (await gateway.run("cron", "add", *schedule, "--json")).json()
    await gateway.run("cron", "run", job["id"])
    await expect(page.locator(".reply").last).to_contain_text("Drink some water")
    await expect(page.locator(".reply")).to_have_count(2)
    assert (await gateway.run("forget", f"agent:{agent}:main", "--yes")).code == 0
    await expect(page.locator(".message, .reply")).to_have_count(0)


async def test_another_agent_and_an_earlier_chat_can_be_chosen(dashboard, gateway):
    gateway.configure(agents={"list": [{"id": "main"}, {"id": "cook", "name": "厨师"}]})
    page = await dashboard.open("chat")
    await page.get_by_label("Agent").select_option("cook")
    await expect(page.get_by_text("Chat with 厨师")).to_be_visible()
    await page.get_by_role("button", name="New chat").click()
    await expect(page.locator(".conversations option:checked")).to_have_text("New chat")
    await say(page, "dinner plans")
    await expect(page.get_by_role("log").locator(".reply header b")).to_have_text("厨师")
    page = await dashboard.open("chat/agent:cook:main")
    await page.get_by_label("Conversation").select_option(label="dinner plans")
    await expect(page.locator(".message")).to_have_text(["dinner plans"])


async def test_sending_twice_is_one_message_and_bad_input_is_explained(gateway, key):
    async def send(text="hi", **changes):
        body = {"key": key, "id": "a" * 24, "message": {"role": "user", "content": text}} | changes
        return await gateway.http.post("/dashboard/api/chat/send", json=body)

    assert [(await send()).status_code for _ in range(2)] == [200, 200]
    assert sum(event.session_key == key for event in await gateway.events("message.received")) == 1
    for response, cause in [
        (await send(" "), "is empty"),
        (await send(key="agent:nobody:main"), "no agent 'nobody'"),
        (await send(key="agent:main:subagent:1"), "reserved"),
        (await send(id="?"), "id: "),
    ]:
        assert response.status_code == 400 and cause in response.json()["error"]["message"]
