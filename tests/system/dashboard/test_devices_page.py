import uuid

import pytest
from playwright.async_api import expect

from clawbus_common.config.loading import load
from tests.system.dashboard.browser import HOSTILE

MAC = "aa:bb:cc:00:00:01"


async def check_in(gateway, client):
    headers = {"Device-Id": MAC, "Client-Id": client}
    return (await gateway.http.post("/xiaozhi/ota/", headers=headers, json={"version": 2})).json()


async def test_a_terminal_is_paired_by_the_code_that_it_shows_and_removed(gateway, dashboard):
    client = str(uuid.uuid4())
    page = await dashboard.open("devices")
    await expect(page.get_by_text(f"{gateway.url}/xiaozhi/ota/")).to_be_visible()
    code = (await check_in(gateway, client))["activation"]["code"]
    terminal = page.get_by_role("listitem").filter(has_text=MAC)
    await expect(terminal).to_contain_text("Waiting")

    await page.get_by_label("Code on the device").fill(f"{code[:3]} {code[3:]}")
    await page.get_by_role("button", name="Pair", exact=True).click()

    await expect(terminal).to_contain_text("Paired")
    assert (await check_in(gateway, client))["websocket"]["token"]
    await terminal.get_by_role("button", name="Remove").click()
    await page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    await expect(terminal).to_have_count(0)
    assert not (await check_in(gateway, client))["websocket"]["token"]


async def test_a_hostile_code_is_refused_as_text(gateway, dashboard):
    dashboard.expected_statuses.add(400)
    page = await dashboard.open("devices")

    await page.get_by_label("Code on the device").fill(HOSTILE)
    await page.keyboard.press("Enter")

    await expect(page.get_by_text("No device is waiting with the code '<img src=")).to_be_visible()
    await expect(page.locator("main :is(img, script)")).to_have_count(0)


@pytest.mark.parametrize(("role", "owners"), [("guest", {"telegram:42"}), ("owner", {"telegram:777"})])
async def test_a_stranger_is_let_in(gateway, channel, bot, dashboard, role, owners):
    bot.say(777, "let me in")
    await bot.texts(777, 1)
    page = await dashboard.open("devices")

    await page.get_by_role("button", name=f"Approve as {role}").click()
    if role == "owner":
        await page.get_by_role("dialog").get_by_role("button", name="Approve as owner").click()

    await expect(page.get_by_role("listitem").filter(has_text="777")).to_contain_text(role.title())
    if role == "owner":
        await expect(page.get_by_text("telegram:42 was the owner")).to_be_visible()
    assert load(gateway.home).config.owners == owners
    await channel.exchange(777, "hello")
