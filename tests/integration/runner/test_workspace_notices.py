import json
import shutil

import pytest

from tests.support.harness import until

LONG = "".join(f"- fact number {number}\n" for number in range(2000))


async def told(clawbus, words):
    """The notices so far that hold these words."""
    return [reply.text for reply in await clawbus.events("reply.ready") if words in reply.text]


async def doctor(clawbus):
    report = json.loads((await clawbus.run("doctor", "--offline", "--json")).out)
    return "\n".join(each["message"] for each in report["checks"] if each["status"] in ("warning", "error"))


def agent_of(workspace):
    return workspace.name.removeprefix("workspace-")


async def test_a_cut_memory_and_skill_list_reach_the_owners_chat_once_and_again_after_a_cure(channel, bot):
    gateway = channel.clawbus
    channel.configure(config={"agents": {"list": [{"id": "wordy", "workspace": "wordy"}], "defaults": {}}})
    workspace = gateway.home.root / "wordy"
    for number in range(40):
        (folder := workspace / f"skills/s{number}").mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\ndescription: {'long ' * 150}\n---\nDo it.")
    (workspace / "MEMORY.md").write_text(LONG)
    bot.meet(42)
    for user in "ab":
        await gateway.ask("hi", user=user)
    skills, memory = await bot.texts(42, 2)
    assert "skill list is too long" in skills and "MEMORY.md is too long" in memory
    found = await doctor(gateway)
    assert (found.count("MEMORY.md is too long"), found.count("skill list is too long")) == (1, 1)

    for text in ("short", LONG):
        (workspace / "MEMORY.md").write_text(text)
        await gateway.ask("hi")
    assert [len(await told(gateway, f"wordy: {words}")) for words in ("MEMORY.md", "The skill")] == [2, 1]


async def test_a_cut_for_one_small_model_is_not_news_again_after_turns_on_a_large_one(gateway):
    models = [{"id": "main", "contextWindow": 128_000}, {"id": "spare", "contextWindow": 16_000}]
    workspace = gateway.new_agent(config={"models": {"providers": {"fake": {"models": models}}}})
    workspace.mkdir()
    (workspace / "MEMORY.md").write_text(LONG[:19_000])
    for model in ("spare", "main", "spare", "main"):
        await gateway.ask("hi", headers={"x-openclaw-model": f"fake/{model}"})
    notice = f"{agent_of(workspace)}: MEMORY.md is cut to fit the context window of fake/spare"
    assert len(await told(gateway, notice)) == 1
    assert notice in await doctor(gateway)
    (workspace / "MEMORY.md").write_text("short")
    await gateway.ask("hi")
    assert notice not in await doctor(gateway)


async def test_both_memories_are_in_the_owners_prompt_once_and_in_search_and_in_no_guests(channel, bot):
    gateway = channel.clawbus
    channel.configure(config={"agents": {"list": [{"id": "two", "workspace": "two"}]}})
    (workspace := gateway.home.root / "two").mkdir()
    (workspace / "MEMORY.md").write_text("the walrus is blue")
    (workspace / "memory.md").write_text("the walrus is called Ada")
    (found,) = await gateway.use_tools(("memory_search", {"query": "walrus"}))
    assert {each["path"] for each in json.loads(found)["results"]} == {"MEMORY.md", "memory.md"}
    system = gateway.provider.requests[0].system
    assert (system.count("is blue"), system.count("called Ada")) == (1, 1)
    await channel.exchange(43, "hello")
    assert "walrus" not in gateway.provider.requests[-1]

    # Two names for one file, as on a disk that ignores case.
    (workspace / "memory.md").unlink()
    (workspace / "memory.md").hardlink_to(workspace / "MEMORY.md")
    await gateway.ask("hi")
    assert gateway.provider.requests[-1].system.count("is blue") == 1


@pytest.mark.parametrize("leaves_folder", [False, True])
async def test_a_workspace_that_vanishes_is_reported_and_not_refilled(gateway, leaves_folder):
    workspace = gateway.new_agent()
    await gateway.ask("hi")
    away = workspace.rename(workspace.with_suffix(".away"))
    if leaves_folder:
        workspace.mkdir()
    for _ in range(2):
        assert await gateway.ask("hi") == "echo: hi"
    assert "workspace has gone missing" in gateway.provider.requests[-1].system
    (result,) = await gateway.use_tools(("write", {"path": "MEMORY.md", "content": "x", "append": True}))
    assert "gone missing" in result
    assert list(workspace.glob("*")) == []
    assert len(await told(gateway, f"{workspace}, is missing")) == 1

    away.rename(workspace)
    await gateway.ask("hi")
    assert "gone missing" not in gateway.provider.requests[-1].system
    shutil.rmtree(workspace)
    await gateway.ask("hi")
    assert len(await told(gateway, f"{workspace}, is missing")) == 2


async def test_a_home_from_before_the_record_tells_a_vanished_workspace_from_a_new_agents(clawbus):
    clawbus.configure(agents={"list": [{"id": "main"}, {"id": "cook"}]})
    await clawbus.start()
    await clawbus.ask("hi", model="clawbus/cook")
    await clawbus.stop()
    shutil.rmtree(clawbus.home.root / "state")
    shutil.rmtree(lost := clawbus.home.root / "workspace-cook")
    clawbus.configure(agents={"list": [{"id": "main"}, {"id": "cook"}, {"id": "new"}]}, language="zh")

    await clawbus.start()
    (notice,) = await until(lambda: told(clawbus, "不见了"))
    assert str(lost) in notice and (clawbus.home.root / "workspace-new/SOUL.md").exists()
    assert (await clawbus.run("init")).code == 0
    assert f"{lost}, is missing or empty" in await doctor(clawbus) and not lost.exists()

    assert (await clawbus.run("agents", "new-workspace", "cook")).code == 0
    assert (lost / "SOUL.md").exists() and "missing" not in await doctor(clawbus)
