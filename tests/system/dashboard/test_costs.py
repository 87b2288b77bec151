from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.async_api import expect

from clawbus_common.events.base import Usage
from tests.integration.memory.history import charge
from tests.system.dashboard.browser import HOSTILE


async def spend(gateway, agent, model, usd, days_ago=0):
    day = datetime.now(ZoneInfo("Asia/Shanghai")).date() - timedelta(days_ago)
    usage = Usage(input_tokens=900, output_tokens=100)
    async with gateway.log() as log:
        await charge(log, f"agent:{agent}:main", "t1.s1", "m1", usd, day=day, model=model, usage=usage)


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


async def test_costs_are_split_by_day_agent_and_model_against_budgets(dashboard, gateway):
    gateway.configure(agents={"list": [{"id": "main"}, {"id": "coder", "budget": {"dailyUsd": 4}}]})
    page = await dashboard.open("costs?agent=coder")
    await expect(page.get_by_text("Nothing spent in these days")).to_be_visible()

    await spend(gateway, "coder", "a/large", 3)
    await spend(gateway, "coder", "a/small", 0.5)
    await spend(gateway, "coder", "a/large", 1.75, days_ago=20)
    await spend(gateway, "main", "a/small", 1)
    page = await dashboard.open("costs?agent=coder")
    await expect(page.locator(".stat strong").first).to_have_text("$5.25")
    await expect(card(page, "Budgets").get_by_role("listitem")).to_have_text(
        ["Everyone · today$4.50 / $10.00", "coder · todayNearly spent$3.50 / $4.00"]
    )
    await expect(page.locator(".bar")).to_have_count(2)
    earlier, today = [await bar.bounding_box() for bar in await page.locator(".bar").all()]
    assert abs(today["height"] - 2 * earlier["height"]) < 1
    assert (await page.locator("line.budget").bounding_box())["y"] < today["y"]

    await page.get_by_role("button", name="Model", exact=True).press("Enter")
    await expect(page.get_by_role("button", name="Model", exact=True)).to_be_focused()
    await page.locator(".chart").press("End")
    await expect(page.locator(".tip")).to_contain_text("$3.50a/large $3.00a/small $0.50")

    await page.get_by_role("button", name="7 days").click()
    await page.get_by_role("combobox", name="Agent").select_option("")
    await expect(page.locator(".stat strong").first).to_have_text("$4.50")
    await page.get_by_text("Show as a table").press("Enter")
    rows = card(page, "By day").locator("tbody tr")
    await expect(rows).to_have_count(7)
    await expect(rows.first.locator(".number")).to_have_text(["$3.00", "$1.50", "$4.50"])
    await expect(card(page, "By agent").locator("tbody td:last-child")).to_have_text(["$3.50", "$1.00"])


async def test_an_unknown_price_is_not_shown_as_free_and_names_stay_text(dashboard, gateway):
    await spend(gateway, "gone", HOSTILE, None, days_ago=40)
    page = await dashboard.open("costs?agent=gone&days=90&by=model")
    await expect(page.locator(".stat strong").first).to_have_text("Unknown")
    await expect(page.get_by_role("button", name="Tokens")).to_have_attribute("aria-pressed", "true")
    await expect(page.locator(".bar")).to_have_count(1)
    await expect(page.locator(".legend")).to_have_text(HOSTILE)
    await expect(page.locator(".page img, .page script")).to_have_count(0)
