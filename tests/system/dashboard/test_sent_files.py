from tests.fakes.provider import call


async def test_a_named_file_can_be_downloaded(gateway, dashboard):
    page = await dashboard.open("chat/agent:main:test:download")
    gateway.provider.play(call("write", path="out/页面.html", content="<p>hi"), "Here.\nMEDIA:out/页面.html")
    box = page.get_by_label("Message", exact=True)
    await box.fill("make a page")
    await box.press("Enter")
    async with page.expect_download() as waiting:
        await page.get_by_role("button", name="页面.html").click()
    download = await waiting.value
    assert (await download.path()).read_text() == "<p>hi"
    assert "MEDIA" not in await page.locator(".reply").inner_text()
