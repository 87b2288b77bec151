"""What was confirmed before a real power cut is there afterwards."""

import pytest

from tests.support.power import Disk

MAC = "3c:84:27:00:00:01"


@pytest.fixture
async def disk(clawbus, tmp_path):
    disk = Disk(tmp_path, clawbus.home.root)
    disk.mount()
    try:
        yield disk
        await clawbus.end_with_replay()
    finally:
        await clawbus.kill()
        disk.unmount()


def files_in(root, *patterns):
    found = {path.relative_to(root): path for pattern in patterns for path in root.glob(pattern)}
    return {name: path.read_bytes() for name, path in found.items() if path.is_file()}


def assert_survives(disk, root, *patterns):
    """Looks after each step, since one step's sync can save another's files."""
    assert all(files_in(root, pattern) for pattern in patterns)
    with disk.if_cut_now() as left:
        assert files_in(left, *patterns) == files_in(root, *patterns)


async def test_the_cut_loses_a_file_that_was_not_synced(clawbus, disk):
    (clawbus.home.root / "careless").write_text("text")
    disk.cut()
    assert not any(files_in(clawbus.home.root, "careless").values())


async def test_no_answered_turn_or_written_file_is_lost(each_server, clawbus, disk):
    root = clawbus.home.root
    await clawbus.start()
    await clawbus.use_tools(("write", {"path": "new/folder/plan.md", "content": "by a tool"}))
    assert_survives(disk, root, "workspace/new/folder/plan.md")
    await clawbus.use_tools(("exec", {"command": "mkdir made && echo by a command > made/out.txt"}))
    assert_survives(disk, root, "workspace/made/out.txt")
    turns = [f"turn {number}" for number in range(5)]
    for text in turns:
        await clawbus.ask(text, user="ada")
    await clawbus.kill()
    disk.cut()

    await clawbus.start()
    assert await clawbus.ask("afterwards", user="ada") == "echo: afterwards"
    assert clawbus.provider.requests[-1].said == [*turns, "afterwards"]
    assert "lost its latest events" not in clawbus.output


async def test_what_a_command_has_saved_is_not_lost(clawbus, disk, tmp_path):
    root, skill = clawbus.home.root, tmp_path / "greeting"
    skill.mkdir()
    (skill / "SKILL.md").write_text("---\nname: greeting\ndescription: Greets.\n---\nSay hello.\n")
    (root / "clawbus.json").unlink()
    clawbus.env["OPENAI_API_KEY"] = "sk-0123456789abcdef"
    for command, patterns in (
        (["service", "init"], ["clawbus.json", ".env", "run/*token*", "workspace/*.md"]),
        (["config", "set", "language", "zh"], ["clawbus.json"]),
        (["devices", "add", MAC], ["state/devices/*"]),
        (["skills", "install", str(skill)], ["**/greeting/SKILL.md", "**/.installed/*"]),
    ):
        result = await clawbus.run(*command)
        assert result.code == 0, result.err
        assert_survives(disk, root, *patterns)


async def test_a_backup_and_the_home_that_is_restored_from_it_are_not_lost(clawbus, disk):
    root = clawbus.home.root
    assert (await clawbus.run("init")).code == 0
    assert (await clawbus.run("backup", str(root / "kept.tar.gz"))).code == 0
    assert_survives(disk, root, "kept.tar.gz")
    clawbus.env["CLAWBUS_HOME"] = str(root / "restored")
    assert (await clawbus.run("restore", str(root / "kept.tar.gz"))).code == 0
    assert_survives(
        disk, root, "restored/clawbus.json", "restored/workspace/*.md", "restored/log/**/meta.inf"
    )


async def test_an_imported_home_is_not_lost(clawbus, disk, tmp_path):
    root, old = clawbus.home.root, tmp_path / "openclaw"
    (old / "workspace").mkdir(parents=True)
    (old / "workspace/MEMORY.md").write_text("The cat is called Doufu.")
    (root / "clawbus.json").unlink()
    (old / "openclaw.json").write_text('{"agents": {"defaults": {"model": "openai/gpt-5.4-mini"}}}')
    result = await clawbus.run("import", "openclaw", str(old))
    assert result.code == 0, result.err
    assert_survives(disk, root, "clawbus.json", "workspace/MEMORY.md", "state/imports/*.json")
