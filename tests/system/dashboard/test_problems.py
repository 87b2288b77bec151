"""The dashboard says what is wrong, and loses nothing that the user typed or paid for."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

from playwright.async_api import expect

from tests.fakes.provider import Failure
from tests.system.dashboard.browser import NARROW, visiting
from tests.system.dashboard.test_memory_page import edit, write
from tests.system.dashboard.test_schedules_page import add, remove


async def test_a_refused_key_is_named_at_the_top_until_a_turn_works_again(dashboard, gateway):
    gateway.provider.play(Failure(401))
    await gateway.post("hello")
    await dashboard.page.set_viewport_size(NARROW)
    page = await dashboard.open("overview")
    await expect(page.locator(".problems")).to_contain_text("apiKey")
    await expect(page.locator(".problems")).to_be_in_viewport()
    await expect(page.get_by_text("All services are up")).to_have_count(0)
    await gateway.ask("hello")
    await expect(page.get_by_text("All services are up")).to_be_attached()


async def test_a_gateway_that_is_down_is_not_called_healthy_and_signing_out_works(browser, clawbus):
    await clawbus.start()
    async with visiting(browser, clawbus) as dashboard:
        page = await dashboard.open("overview")
        await expect(page.get_by_text("All services are up")).to_be_visible()
        await clawbus.kill()
        await expect(page.locator(".problems")).to_contain_text("not answering")
        await expect(page.get_by_text("All services are up")).to_have_count(0)
        async with page.expect_event("requestfailed", lambda request: "sign-out" in request.url):
            await page.get_by_role("button", name="Sign out").click()
        await expect(page.get_by_role("heading", name="Sign in to Clawbus")).to_be_visible()
        assert await page.evaluate("localStorage.getItem('clawbus.credential')") is None
        await page.close()
        dashboard.problems = [each for each in dashboard.problems if "net::ERR_" not in each]


async def test_everyone_who_may_write_is_listed_and_their_common_budget_too(dashboard, channel):
    await channel.exchange(43, "hello")
    page = await dashboard.open("devices")
    await expect(page.get_by_role("listitem").filter(has_text="Guest")).to_contain_text("43")
    page = await dashboard.open("costs?measure=usd")
    await expect(page.locator(".budgets")).to_contain_text("Other people and groups · today$0.00 / $5.00")
    await page.get_by_text("Show as a table").click()
    await expect(page.locator("details tbody tr").first.locator("td").last).to_have_text("Unknown")


async def test_a_draft_outlasts_a_reload_and_the_oldest_of_many_chats_is_listed(dashboard, gateway):
    agent = gateway.new_agent().name.removeprefix("workspace-")
    for number in range(33):
        await gateway.say_live(f"topic {number}", session=f"dashboard:{number}")
    page = await dashboard.open(f"chat/agent:{agent}:main")
    await page.get_by_label("Message", exact=True).fill("half a thought")
    await page.reload()
    await expect(page.get_by_label("Message", exact=True)).to_have_value("half a thought")
    await expect(page.locator(".conversations option")).to_have_count(34)


async def test_a_time_is_the_browsers_unless_the_owner_has_named_a_zone(browser, gateway):
    gateway.configure(agents={"defaults": {"userTimezone": None}})
    due = (datetime.now(UTC) + timedelta(hours=1)).replace(second=0, microsecond=0)
    async with visiting(browser, gateway, timezone_id="Pacific/Chatham") as dashboard:
        page = await dashboard.open("schedules")
        typed = f"{due.astimezone(ZoneInfo('Pacific/Chatham')):%Y-%m-%dT%H:%M}"
        await add(page, "Tea", "Only once", "Date and time", typed)
        await expect(page.locator(".job")).to_be_visible()
        (job,) = (await gateway.run("cron", "list", "--json")).json()
        assert datetime.fromisoformat(job["nextRunAt"]) == due
        await remove(page)
        await add(page, "Tea", "At an interval", "Interval", "2h")
        await remove(page)


async def test_a_merged_note_is_saved_and_an_unmerged_one_is_not(gateway, dashboard):
    dashboard.expected_statuses.add(409)
    note = write(gateway.new_agent() / "memory/list.md", "- milk\n")
    page = await dashboard.open("memory")
    await edit(page, "list.md", "- milk\n- mine\n")
    note.write_text("- milk\n- theirs\n")
    for _ in range(2):
        async with page.expect_response(lambda response: response.request.method == "PUT") as saving:
            await page.get_by_role("button", name="Save", exact=True).click()
        assert (await saving.value).status == 409
        await expect(page.locator(".memory-conflict mark")).to_have_text(["- theirs"])
        await expect(page.get_by_label("Text of the note")).to_be_editable()
    await page.get_by_label("Text of the note").fill("- milk\n- mine\n- theirs\n")
    await page.get_by_role("button", name="Save", exact=True).click()
    await expect(page.get_by_role("button", name="Edit", exact=True)).to_be_visible()
    assert note.read_text() == "- milk\n- mine\n- theirs\n"


async def test_a_reruns_comparison_opens_again_and_a_quoted_phrase_is_found(dashboard, gateway):
    gateway.provider.script = lambda request: f"said by {request.model}"
    await gateway.ask("the purple heron", user="heron")
    await gateway.ask("the heron is purple", user="other")
    page = await dashboard.open("sessions?q=" + quote('"purple heron"'))
    await expect(page.locator("a.session")).to_have_count(1)
    await page.locator("a.session").click()
    await page.get_by_role("button", name="Rerun").click()
    await page.get_by_label("Model").fill("fake/spare")
    await page.keyboard.press("Enter")
    await page.get_by_role("link", name="Open the rerun").click()
    await page.get_by_role("button", name="Before and after").click()
    await expect(page.locator(".run.before")).to_contain_text("said by main")
    await expect(page.locator(".run.after")).to_contain_text("said by spare")
