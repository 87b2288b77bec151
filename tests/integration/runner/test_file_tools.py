import os

import pytest

from tests.fakes.provider import Reply, call


async def test_an_agent_writes_edits_and_reads_in_one_step(gateway):
    calls = [
        ("write", {"path": "notes/计划.md", "content": "buy milk\n"}),
        ("edit", {"path": "notes/计划.md", "oldText": "milk", "newText": "茶"}),
        ("read", {"path": "notes/计划.md"}),
    ]
    assert (await gateway.use_tools(*calls))[-1] == "buy 茶\n"
    assert (gateway.workspace / "notes/计划.md").read_text() == "buy 茶\n"


async def test_an_edit_to_agents_md_holds_from_the_next_turn(gateway, user):
    rules = gateway.workspace / "AGENTS.md"
    original = rules.read_bytes()
    await gateway.ask("one", user=user)
    rules.write_bytes("\ufeff总是用中文回答。\r\nSecond line.\r\n".encode())
    await gateway.ask("two", user=user)
    rules.write_bytes(original)
    before, after = (request.system for request in gateway.provider.requests)
    assert "总是用中文回答" not in before
    assert "\n总是用中文回答。\nSecond line." in after


@pytest.mark.parametrize("tool", ["read", "write", "edit"])
async def test_no_path_leads_out_of_the_workspace(gateway, tmp_path, tool):
    gateway.configure(tools={"exec": {"mode": "allowlist"}})  # So that the owner is not asked.
    outside = tmp_path / "private.txt"
    outside.write_text("private words")
    inside = gateway.workspace / f"links-{tool}"
    inside.mkdir()
    (inside / "file").symlink_to(outside)
    (inside / "folder").symlink_to(tmp_path)
    (inside / "dangling").symlink_to(tmp_path / "new.txt")
    paths = [str(outside), os.path.relpath(outside, gateway.workspace), "../clawbus.json", "../workspace-x/a"]
    paths += [
        f"{inside.name}/{name}" for name in ("file", "folder/private.txt", "dangling", "folder/new/new.txt")
    ]
    arguments = {"content": "x", "oldText": "private", "newText": "x"}
    results = await gateway.use_tools(*((tool, {"path": path, **arguments}) for path in paths))
    assert all("is outside the workspace" in result for result in results), results
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("private.txt", "private words")
    ]


async def test_an_edit_keeps_a_windows_file_as_it_was_saved(gateway):
    file = gateway.workspace / "windows.bat"
    file.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n")
    file.chmod(0o750)
    results = await gateway.use_tools(
        ("read", {"file_path": "windows.bat"}),
        ("edit", {"path": "windows.bat", "old_string": "one\ntwo", "new_string": "1\n2"}),
    )
    assert results[0] == "one\ntwo\nthree\n"
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"\xef\xbb\xbf1\r\n2\r\nthree\r\n", 0o750)


async def test_a_long_file_is_read_in_pages(gateway):
    (gateway.workspace / "long.txt").write_text("".join(f"{number}\n" for number in range(1, 2501)))
    first, second = await gateway.use_tools(
        ("read", {"path": "long.txt"}), ("read", {"path": "long.txt", "offset": 2001, "limit": 2})
    )
    assert first.endswith("2000\n\n[More follows. Read on with offset=2001.]")
    assert second.startswith("2001\n2002\n\n[More")


async def test_a_call_that_cannot_work_tells_the_model_why_and_changes_nothing(gateway):
    (gateway.workspace / "twice.txt").write_text("a a")
    (gateway.workspace / "binary").write_bytes(b"\0\1\2")
    os.mkfifo(gateway.workspace / "pipe")
    expected = {
        "does not exist": ("read", {"path": "nothing"}),
        "not UTF-8 text": ("read", {"path": "binary"}),
        "not a regular file": ("read", {"path": "pipe"}),
        "NUL": ("read", {"path": "a\0b"}),
        "occurs 2 times": ("edit", {"path": "twice.txt", "oldText": "a", "newText": "b"}),
        "not found": ("edit", {"path": "twice.txt", "edits": [{"oldText": "a a", "newText": "b"}] * 2}),
        "content: Field required": ("write", {"path": "twice.txt"}),
        "not a JSON object": ("write", '{"path": "twice.txt", "content": "b'),
        "There is no tool": ("功能 x", {}),
    }
    results = await gateway.use_tools(*expected.values())
    assert [cause for cause, result in zip(expected, results, strict=True) if cause not in result] == []
    assert (gateway.workspace / "twice.txt").read_text() == "a a"


async def test_reading_a_folder_lists_it(gateway):
    (gateway.new_agent() / "trips/杭州").mkdir(parents=True)
    assert await gateway.use_tools(("read", {"path": "trips"})) == ["trips is a folder. It holds: 杭州"]


async def test_an_answer_that_breaks_off_inside_a_call_runs_nothing(gateway, user):
    cut = Reply(calls=[("write", {"path": "cut.txt", "content": "x" * 50})], cut=True)
    gateway.provider.play(cut, "whole answer")
    assert (await gateway.say_live("write it", session=user)).text == "whole answer"
    assert gateway.provider.requests[0].body["stream"]

    gateway.provider.play(cut, cut, cut)
    assert "broke off" in (await gateway.say_live("again", session=user)).text
    gateway.provider.play(cut)
    assert await gateway.ask("still there?", headers={"x-openclaw-session-key": user}) == "echo: still there?"
    assert not (gateway.workspace / "cut.txt").exists()


async def test_a_model_that_never_stops_calling_tools_is_stopped(gateway):
    gateway.configure(agents={"defaults": {"maxSteps": 3}})
    gateway.provider.script = lambda request: call("read", path=f"{len(request.results)}.txt")
    response = await gateway.post("go")
    assert "maxSteps" in response.json()["error"]["message"]
    assert len(gateway.provider.requests) == 3


async def test_a_repaired_call_runs_and_the_model_hears_of_the_rest(gateway):
    workspace = gateway.new_agent()
    await gateway.use_tools(("write", {"arguments": {"filename": "a.txt", "contents": 1}}))
    added, wrong, unknown = await gateway.use_tools(
        ("write", {"path": "a.txt", "content": "2", "mode": "append", "encoding": "gbk"}),
        ("read", {"path": "a.txt", "limit": "a few"}),
        ("web_serch", {}),
    )
    assert (workspace / "a.txt").read_text() == "1\n2"
    assert "ignored: encoding" in added
    assert "limit: " in wrong and '"a few"' in wrong and "path (string, required)" in wrong
    assert "Did you mean web_search? The tools are: read, " in unknown
