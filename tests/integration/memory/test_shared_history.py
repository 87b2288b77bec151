"""The history of shared memory."""

import pytest

from clawbus_common.events.provenance import REDACTED
from clawbus_memory.shared.lines import FORGOTTEN, LONGEST_DIFF
from tests.integration.memory.disk import holding, new_marker
from tests.support.harness import until


@pytest.fixture
def folder(gateway, user):
    (folder := gateway.workspace / "memory/shared" / user).mkdir(parents=True)
    return folder


async def history(gateway, path):
    changes = (await gateway.run("memory", "history", str(path), "--json")).json()
    return [(each["change"], each["author"], each["means"], each["diff"].splitlines()) for each in changes]


async def test_each_change_has_its_author_and_its_lines(gateway, user, folder):
    path, file = f"memory/shared/{user}/团队 约定.md", folder / "团队 约定.md"
    await gateway.use_tools(("write", {"path": path, "content": "周一开会\nkeep\n"}), user=user)
    file.write_bytes("\ufeff周二开会\r\nkeep\r\n".encode())
    await gateway.use_tools(("edit", {"path": path, "oldText": "周二", "newText": "周三"}), user=user)
    await gateway.use_tools(("exec", {"command": f"echo more >> '{path}'"}), user=user)
    file.touch()
    gateway.new_agent()
    (refusal,) = await gateway.use_tools(("write", {"path": path, "content": "mine"}), user=user)
    assert "Propose" in refusal
    file.unlink()
    assert await history(gateway, path) == [
        ("created", "main", "write", ["@@ -0,0 +1,2 @@", "+周一开会", "+keep"]),
        ("changed", "by hand", "hand", ["@@ -1,1 +1,1 @@", "-周一开会", "+周二开会"]),
        ("changed", "main", "edit", ["@@ -1,1 +1,1 @@", "-周二开会", "+周三开会"]),
        ("changed", "main", "command", ["@@ -2,0 +3,1 @@", "+more"]),
        ("deleted", "by hand", "hand", ["@@ -1,3 +0,0 @@", "-周三开会", "-keep", "-more"]),
    ]
    shown = (await gateway.run("memory", "history", user)).out
    assert f"{path}  changed by a command of main\n    @@ -2,0 +3,1 @@\n    +more\n" in shown


async def test_a_background_command_may_be_the_author(gateway, user, folder):
    command = f"until [ -e {user} ]; do sleep 0.05; done; echo late > '{folder}/late.md'"
    await gateway.use_tools(("exec", {"command": command, "background": True}), user=user)
    (gateway.workspace / user).touch()
    await until(lambda: (folder / "late.md").exists() and (folder / "late.md").read_text())
    assert {change[1:3] for change in await history(gateway, folder)} == {("main", "background")}


async def test_odd_files_give_a_bounded_history_and_a_symlink_none(gateway, folder):
    (folder / "a.md").write_text("a long line\n" * 50_000)
    (folder / "b.bin").write_bytes(b"\0\xff")
    (folder / "c.md").symlink_to(gateway.home.config_file)
    long, binary = (change[3] for change in await history(gateway, folder))
    assert len("\n".join(long)) < LONGEST_DIFF + 50 and long[-1].endswith("more characters]")
    assert binary[1].startswith("+[binary")


async def test_a_forgotten_sessions_lines_leave_the_history_and_do_not_come_back(gateway, user, folder):
    early, late, file = new_marker(), new_marker(), folder / "notes.md"
    await gateway.use_tools(("write", {"path": str(file), "content": f"{early}\n{late}\n"}), user=user)
    file.write_text(f"{late}\n")
    await gateway.use_tools(("write", {"path": str(file), "content": "x", "append": True}), user=f"{user}2")

    result = await gateway.run("forget", f"agent:main:openresponses-user:{user}", "--yes")
    assert str(file) in result.out
    assert holding(gateway.home.root, early) == set()
    assert holding(gateway.home.log, late) == holding(gateway.home.root / "state", late) == set()
    file.write_text("x")
    diffs = [change[3][-1] for change in await history(gateway, file)]
    assert diffs == [REDACTED, REDACTED, "+x", f"-{FORGOTTEN}"]
    assert (await gateway.run("rebuild")).code == 0
    assert holding(gateway.home.root, late) == set()
