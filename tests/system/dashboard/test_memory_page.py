import codecs

from playwright.async_api import expect

from tests.system.dashboard.browser import HOSTILE


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


async def edit(page, name, text):
    await page.get_by_role("button", name=name).click()
    await page.get_by_role("button", name="Edit", exact=True).click()
    await page.get_by_label("Text of the note").fill(text)


async def test_a_note_is_found_and_edited_and_keeps_its_bom_and_line_endings(gateway, dashboard):
    workspace = gateway.new_agent()
    note = write(
        workspace / "memory/tea.md", codecs.BOM_UTF8 + "# 茶\r\n- Likes oolong\r\n- Added later\n".encode()
    )
    page = await dashboard.open("memory")

    await page.get_by_role("searchbox").fill("oolong")
    await page.keyboard.press("Enter")
    await expect(page.locator(".memory-snippet")).to_contain_text("Likes oolong")
    await edit(page, "memory/tea.md", "# 茶\n- Likes 龙井\n- No sugar\n- Added later\n")
    await page.keyboard.press("Control+s")

    await expect(page.locator(".memory-note").get_by_role("listitem")).to_have_count(3)
    assert (
        note.read_bytes()
        == codecs.BOM_UTF8 + "# 茶\r\n- Likes 龙井\r\n- No sugar\r\n- Added later\n".encode()
    )


async def test_an_agents_newer_change_is_shown_and_not_overwritten(gateway, dashboard):
    dashboard.expected_statuses.add(409)
    note = write(gateway.new_agent() / "memory/list.md", "- milk\n")
    page = await dashboard.open("memory")
    await edit(page, "list.md", "- milk\n- mine\n")
    await gateway.use_tools(("write", {"path": "memory/list.md", "content": "- theirs\n", "append": True}))

    await page.get_by_role("button", name="Save", exact=True).click()

    await expect(page.locator(".memory-conflict mark")).to_have_text(["- theirs"])
    await expect(page.get_by_label("Text of the note")).to_have_value("- milk\n- mine\n")
    assert note.read_text() == "- milk\n- theirs\n"

    note.write_text("- milk\n- theirs\n- newest\n")
    await page.get_by_role("button", name="Save mine instead").click()
    await expect(page.locator(".memory-conflict mark")).to_have_text(["- theirs", "- newest"])

    await page.get_by_label("Text of the note").fill("- all merged\n")
    await page.get_by_role("button", name="Save mine instead").click()
    await expect(page.get_by_role("button", name="Edit", exact=True)).to_be_visible()
    assert note.read_text() == "- all merged\n"


async def test_a_new_shared_note_is_recorded_as_made_by_hand(gateway, dashboard):
    gateway.new_agent()
    page = await dashboard.open("memory")

    await page.get_by_role("button", name="New note").first.click()
    await page.get_by_label("Keep in").select_option("memory/shared")
    await page.get_by_label("Name", exact=True).fill("家人")
    await page.get_by_label("Text of the note").fill("- Grandma is 80\n")
    await page.get_by_role("button", name="Save", exact=True).click()

    await expect(page.get_by_role("button", name="家人.md")).to_be_visible()
    (change,) = (await gateway.run("memory", "history", "家人.md", "--json")).json()
    assert (change["path"], change["author"]) == ("memory/shared/家人.md", "by hand")


async def test_an_agent_without_a_lasting_note_is_given_one(gateway, dashboard):
    gateway.new_agent()
    page = await dashboard.open("memory")

    await page.get_by_role("button", name="New note").first.click()
    await page.get_by_label("Keep in").select_option("MEMORY.md")
    await page.get_by_label("Text of the note").fill("- The cat is called Doufu\n")
    await page.get_by_role("button", name="Save", exact=True).click()

    await expect(page.get_by_role("button", name="MEMORY.md")).to_be_visible()
    await gateway.ask("hello")
    assert "Doufu" in gateway.provider.requests[-1].system


async def test_an_unsaved_edit_outlasts_a_look_at_another_note(gateway, dashboard):
    dashboard.expected_statuses.add(400)
    workspace = gateway.new_agent()
    write(workspace / "memory/one.md", "first")
    write(workspace / "memory/two.md", "第二".encode("gbk"))
    page = await dashboard.open("memory")
    await edit(page, "one.md", "half a thought")

    await page.get_by_role("button", name="two.md").click()
    await expect(page.locator(".memory-note")).to_contain_text("is not UTF-8")
    await page.get_by_role("button", name="one.md").click()

    await expect(page.get_by_label("Text of the note")).to_have_value("half a thought")


async def test_hostile_names_and_notes_stay_text(gateway, dashboard):
    name = "<img src=x onerror=alert(1)>#?&.md"
    text = f"zebra {HOSTILE}"
    write(gateway.new_agent() / "memory" / name, text)
    page = await dashboard.open("memory")

    await page.get_by_role("searchbox").fill("zebra")
    await page.keyboard.press("Enter")
    await expect(page.locator(".memory-snippet")).to_contain_text(HOSTILE)
    await page.get_by_role("button", name=name).click()

    await expect(page.locator(".memory-note mark")).to_have_text(text)
    await page.reload()
    await expect(page.locator(".memory-note .markdown p:not(.prose)")).to_contain_text("zebra")
    await expect(page.locator("main :is(img, script, [href^=javascript])")).to_have_count(0)
