"""Folders and notes that stand twice in a home that was laid out by hand."""

import json

import pytest

from clawbus.openclaw_import.steps import import_openclaw
from clawbus_common.config.loading import load
from clawbus_common.home.paths import Home
from tests.support.harness import until


def lay_out(root, config, files):
    for name, text in {"openclaw.json": json.dumps(config), **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def team(*ids):
    return {"agents": {"defaults": {"model": "openai/x"}, "list": [{"id": each} for each in ids]}}


async def imported(tmp_path, config, files):
    home = Home(tmp_path / "home")
    source = lay_out(tmp_path / ".openclaw", config, files)
    return home, await import_openclaw(source, home, False, lambda *_: None)


async def test_every_memory_of_main_is_in_its_prompt_and_found_by_search(clawbus, tmp_path):
    prompted = {
        "memory.md": "The cat is called Doufu.",
        "workspace/AGENTS.md": "Be brief.",
        "workspace/MEMORY.md": "She lives in Hangzhou.",
        "workspace/memory.md": "Her sister is Mei.",
        "workspace/agents/main/SOUL.md": "You are patient.",
        "workspace/agents/main-agent/AGENTS.md": "Route work to the planner.",
        "workspace/agents/main-agent/SYSTEM_PROMPT.md": "Never guess.",
        "workspace/agents/main-agent/memory.md": "The boat is named Albatross.",
    }
    notes = {
        "workspace/memory/2026-01-05.md": "Bought a kettle.",
        "workspace/agents/main-agent/memory/2026-01-05.md": "Booked the dentist.",
    }
    config = json.loads(clawbus.home.config_file.read_text())
    source = lay_out(tmp_path / ".openclaw", config, prompted | notes)

    for _ in range(2):
        assert (await clawbus.run("import", "openclaw", str(source), "--json")).json()["agents"] == ["main"]
    await clawbus.start()

    await clawbus.ask("hello")
    system = clawbus.provider.requests[-1].messages[0]["content"]
    assert [str(system).count(text) for text in prompted.values()] == [1] * len(prompted)
    for word in ("Doufu", "Hangzhou", "sister", "Albatross", "kettle", "dentist"):

        async def is_found(word=word):
            return word in (await clawbus.use_tools(("memory_search", {"query": word})))[0]

        await until(is_found, 20)
    assert not list(clawbus.workspace.rglob("*.from-openclaw"))


@pytest.mark.parametrize(
    ("agent", "folder"),
    [
        ("main", "workspaces/Main_Agent"),
        ("main", "workspace-main-agent"),
        ("main", "agents/main-agent"),
        ("qa-agent", "workspace/agents/qa"),
    ],
)
async def test_a_folder_named_after_an_agent_is_that_agents(tmp_path, agent, folder):
    home, report = await imported(
        tmp_path, team("main", "qa-agent"), {f"{folder}/USER.md": "Likes tea.", "workspace/SOUL.md": "Kind."}
    )

    config = load(home).config
    assert report.agents == ["main", "qa-agent"]
    assert (config.workspace(home, config.agents.find(agent)) / "USER.md").read_text() == "Likes tea."


async def test_agents_that_the_config_tells_apart_keep_their_folders_and_a_stray_one_is_named(tmp_path):
    files = {
        "workspace/MEMORY.md": "main's",
        "workspace/agents/main-agent/MEMORY.md": "the other's",
        "workspace-gone/MEMORY.md": "nobody's",
    }
    home, report = await imported(tmp_path, team("main", "main-agent"), files)

    assert (home.root / "workspace/MEMORY.md").read_text() == "main's"
    assert (home.root / "workspace-main-agent/MEMORY.md").read_text() == "the other's"
    assert any("workspace-gone" in problem for problem in report.problems)


async def test_notes_saved_on_windows_are_joined_as_text(tmp_path):
    files = {
        "workspace/MEMORY.md": "\ufeff第一\r\n",
        "workspace/agents/main-agent/MEMORY.md": "\ufeff第二\r\n",
    }
    home, _ = await imported(tmp_path, team("main"), files)

    assert (home.root / "workspace/MEMORY.md").read_text().split() == ["第一", "第二"]


async def test_no_import_moves_the_owner(tmp_path):
    def config(*people, **more):
        return team("main") | {"channels": {"telegram": {"botToken": "1:a", "allowFrom": people}}} | more

    await imported(tmp_path, config(42), {})
    home, report = await imported(tmp_path, config(77, 42, commands={"ownerAllowFrom": [77]}), {})

    assert load(home).config.owners == {"telegram:42"}
    assert report.owners == ["telegram:42"]
    assert any("telegram:77" in problem for problem in report.problems)
