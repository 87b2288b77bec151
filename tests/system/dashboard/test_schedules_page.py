from playwright.async_api import expect

from tests.system.dashboard.browser import HOSTILE, visiting


async def add(page, message, repeat, label, value):
    await page.get_by_role("button", name="New schedule").first.click()
    await page.get_by_label("Message").fill(message)
    await page.get_by_label("Repeats").select_option(label=repeat)
    await page.get_by_label(label, exact=True).fill(value)
    await page.get_by_role("button", name="Add", exact=True).click()


async def remove(page):
    await page.get_by_role("button", name="Remove").click()
    await page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    await expect(page.get_by_text("Nothing is scheduled")).to_be_visible()


async def test_a_reminder_is_added_run_and_removed(gateway, channel, bot, dashboard):
    bot.meet(42)
    page = await dashboard.open("schedules")

    await add(page, "喝水", "On weekdays", "Time", "08:05")

    await expect(page.locator(".job")).to_contain_text("On weekdays at 08:05")
    (job,) = (await gateway.run("cron", "list", "--json")).json()
    assert (job["schedule"], job["to"]) == ("cron 5 8 * * 1-5 (Asia/Shanghai)", "telegram:42")
    await page.get_by_role("button", name="Run now").click()
    assert "喝水" in (await bot.texts(42, 1))[0]
    await expect(page.locator(".job")).to_contain_text("Done")
    await remove(page)


async def test_a_bad_time_is_explained_and_hostile_text_stays_text(gateway, dashboard):
    dashboard.expected_statuses.add(400)
    page = await dashboard.open("schedules")

    await add(page, HOSTILE, "By a cron expression", "Expression", "61 * * * *")

    await expect(page.get_by_role("dialog")).to_contain_text("bad minute")
    await page.get_by_label("Expression", exact=True).fill("0 0 1 1 *")
    await page.get_by_label("Kind").select_option("isolated")
    await page.get_by_role("button", name="Add", exact=True).click()
    await expect(page.locator(".job h2")).to_have_text(HOSTILE[:80])
    gateway.provider.play(f"The answer is {HOSTILE}")
    await page.get_by_role("button", name="Run now").click()
    await expect(page.locator(".job")).to_contain_text("The answer is")
    await expect(page.locator("main :is(img, script)")).to_have_count(0)
    await remove(page)


async def test_a_time_is_shown_as_typed_though_the_browser_is_in_another_zone(gateway, dashboard):
    gateway.configure(agents={"defaults": {"userTimezone": "Pacific/Chatham"}})
    page = await dashboard.open("schedules")

    await add(page, "Pay the rent", "Only once", "Date and time", "2090-02-01T09:00")

    await expect(page.locator(".job")).to_contain_text("2090-02-01 09:00 (Pacific/Chatham)")
    await remove(page)


async def test_a_schedule_is_worded_in_the_browsers_language_whatever_the_homes(browser, gateway):
    gateway.configure(language="zh")
    job = {"message": "Stretch", "every": "2h"}
    added = (await gateway.http.post("/dashboard/api/schedules", json=job)).json()
    for locale, words in (("en-US", "Reminder · Every 2 hours"), ("zh-CN", "提醒 · 每 2 小时")):
        async with visiting(browser, gateway, locale=locale) as dashboard:
            await expect((await dashboard.open("schedules")).get_by_text(words)).to_be_visible()
    await gateway.http.delete(f"/dashboard/api/schedules/{added['id']}")
