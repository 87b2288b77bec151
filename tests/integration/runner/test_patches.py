"""`apply_patch` and several changes in one `edit`, through a gateway."""

import asyncio
import re

from tests.fakes.provider import Reply

NOTES = "- dentist on Friday\n- 妈妈的生日是三月\n"


def patch(*lines):
    return "apply_patch", {"input": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])}


def filled(workspace, files):
    for name, text in files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_bytes(text.encode())
    return workspace


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes().decode() for path in files}


def offered(gateway):
    return [tool["function"]["name"] for tool in gateway.provider.requests[-1].body.get("tools", [])]


async def test_one_patch_adds_updates_moves_and_deletes_before_the_calls_that_follow(gateway):
    app = filled(
        gateway.new_agent() / "app", {"a.txt": "\ufeffone\r\ntwo", "run.sh": "echo 1\n", "old": "\0"}
    )
    (app / "run.sh").chmod(0o750)
    said, read, ran = await gateway.use_tools(
        patch(
            *("*** Add File: app/docs/新.md", "+# 标题"),
            *("*** Update File: app/a.txt", "@@", " one", "-two", "+2", "+3"),
            *("*** Update File: app/run.sh", "*** Move to: app/bin/run", "@@", "-echo 1", "+echo 2"),
            "*** Delete File: app/old",
        ),
        ("read", {"path": "app/a.txt"}),
        ("exec", {"command": "app/bin/run"}),
    )
    assert contents(app) == {"docs/新.md": "# 标题\n", "a.txt": "\ufeffone\r\n2\r\n3", "bin/run": "echo 2\n"}
    assert said.splitlines()[1:3] == ["A app/docs/新.md", "M app/a.txt"]
    assert (read, ran) == ("one\n2\n3", "2")


async def test_a_call_with_one_bad_part_changes_nothing(gateway):
    app = filled(gateway.new_agent() / "app", {"a": "one\n", "b": "two\n"})
    (app / "link").symlink_to("b")
    good = ("*** Update File: app/a", "-one", "+1", "*** Add File: app/new", "+x")
    edits = [{"oldText": "one", "newText": "1"}, {"oldText": "six", "newText": "6"}]
    expected = {
        "were not found": patch(*good, "*** Update File: app/b", "-three", "+3"),
        "app/b exists. Update it": patch(*good, "*** Add File: app/b", "+x"),
        "app/b exists. Delete it": patch("*** Update File: app/a", "*** Move to: app/b"),
        "does not exist": patch(*good, "*** Delete File: app/c"),
        "is a symlink": patch(*good, "*** Delete File: app/link"),
        "outside the workspace": patch(*good, "*** Delete File: ../clawbus.json"),
        # This one fails only once the first two files have been written.
        "Cannot write app/new/x": patch(*good, "*** Add File: app/new/x", "+x"),
        "edits[1].oldText was not found": ("edit", {"path": "app/a", "edits": edits}),
    }
    results = await gateway.use_tools(*expected.values())
    assert [result for cause, result in zip(expected, results, strict=True) if cause not in result] == []
    assert contents(app) == {"a": "one\n", "b": "two\n", "link": "two\n"}


async def test_patches_from_several_sessions_to_one_file_all_arrive(gateway):
    workspace = filled(gateway.new_agent(), {"list": "a\nb\nc\n"})

    def script(request):
        letter = request.body["messages"][-1]["content"][-1]
        change = patch("*** Update File: list", f"-{letter}", f"+{letter.upper()}")
        return "done" if request.results else Reply(calls=[change])

    gateway.provider.script = script
    await asyncio.gather(*(gateway.ask(letter, user=letter) for letter in "abc"))
    assert (workspace / "list").read_text() == "A\nB\nC\n"


async def test_a_patch_loses_no_notes_that_the_model_has_not_seen(gateway):
    notes = filled(gateway.new_agent() / "memory", dict.fromkeys(("a.md", "b.md", "c.md", "d.md"), NOTES))
    await gateway.use_tools(
        patch("*** Add File: memory/a.md", "+- new"),
        patch("*** Delete File: memory/b.md"),
        patch("*** Delete File: memory/c.md", "*** Add File: memory/c.md", "+- new"),
        patch("*** Update File: memory/d.md", "-- dentist on Friday", "+- dentist on Monday"),
    )
    added, moved = f"{NOTES}- new\n", NOTES.replace("Friday", "Monday")
    assert contents(notes) == {"a.md": added, "b.md": NOTES, "c.md": added, "d.md": moved}


async def test_before_a_compaction_a_patch_only_adds(gateway):
    notes = filled(gateway.new_agent() / "memory", {"a.md": NOTES, "b.md": NOTES})
    calls = [
        patch("*** Update File: memory/a.md", "-- dentist on Friday", "+- new"),
        patch("*** Delete File: memory/b.md"),
    ]
    steps = [Reply(calls=calls)]
    await gateway.ask("some talk " * 50, user="a")
    gateway.provider.script = lambda request: steps.pop() if request.is_flush and steps else "done"
    await gateway.ask("/compact", user="a")
    assert contents(notes) == {"a.md": f"{NOTES}- new\n", "b.md": NOTES}


async def test_each_file_of_a_patch_has_its_author_and_is_listed_by_forget(gateway, user):
    gateway.configure()
    paths = [f"memory/shared/{user}/{name}.md" for name in "ab"]
    await gateway.use_tools(patch(*(f"*** Add File: {path}\n+a fact" for path in paths)), user=user)
    changes = (await gateway.run("memory", "history", user, "--json")).json()
    assert [(each["author"], each["means"]) for each in changes] == [("main", "edit")] * 2
    listed = (await gateway.run("forget", f"agent:main:openresponses-user:{user}", "--yes")).out
    assert all(path in listed for path in paths)


async def test_the_patch_is_offered_to_gpt_and_follows_the_policy_for_write(gateway):
    add = patch("*** Add File: new", "+x")
    gateway.new_agent(tools={"allow": ["read", "write"]})
    assert "A new" in (await gateway.use_tools(add))[0]
    assert offered(gateway) == ["read", "write"]
    gateway.new_agent(tools={"allow": ["read", "write"]}, model="fake/gpt-5.2")
    await gateway.ask("hello")
    assert offered(gateway) == ["read", "write", "apply_patch"]
    gateway.new_agent(tools={"deny": ["write"]}, model="fake/gpt-5.2")
    assert "There is no tool" in (await gateway.use_tools(add))[0]


async def test_the_minimal_profile_can_tell_the_time_and_the_model(gateway):
    gateway.new_agent(tools={"profile": "minimal"})
    (status,) = await gateway.use_tools(("session_status", {}))
    assert offered(gateway) == ["session_status"]
    assert "(Asia/Shanghai)" in status and "Model: fake/main" in status


async def test_a_patch_asks_once_for_the_owners_folders_and_changes_nothing_until_then(
    gateway, user, tmp_path
):
    files = {"shop/a": "one\n", "site/b": "two\n"}
    outside = filled(tmp_path / "code", files)
    change = patch(f"*** Update File: {outside}/shop/a", f"*** Move to: {outside}/site/a")
    edit = ("edit", {"path": f"{outside}/site/b", "oldText": "two", "newText": "2"})
    gateway.provider.play(Reply(calls=[change]), Reply(calls=[edit]), "done")
    question = await gateway.ask("move it", user=user)
    assert f"{outside}/shop" in question and f"{outside}/site" in question and contents(outside) == files
    code = re.search(r"/approve (\w+)", question)[1]
    assert await gateway.ask(f"/approve {code}", user=user) == "done"
    assert contents(outside) == {"site/a": "one\n", "site/b": "2\n"}
