import pytest

SIX = {f"{name}.md" for name in ("project_memory", "tasks", "architecture", "decisions", "progress", "risks")}


async def test_a_project_gets_six_files_and_the_default_agent(clawbus):
    made = (await clawbus.run("projects", "new", "shop", "--json")).json()
    folder = clawbus.home.root / "projects/shop"
    assert made == {"name": "shop", "folder": str(folder), "agents": ["main"], "readers": []}
    assert {file.name for file in folder.iterdir()} == SIX
    assert (folder / "tasks.md").read_text().startswith("# shop: tasks")
    assert "shop" in (await clawbus.run("projects", "list")).out


async def test_making_it_again_adds_what_is_missing_and_overwrites_nothing(clawbus):
    clawbus.configure(language="zh", agents={"list": [{"id": "main"}, {"id": "a"}, {"id": "b"}]})
    folder = clawbus.home.root / "projects/官网"
    assert (await clawbus.run("projects", "new", "官网", "--agents", "a")).code == 0
    (folder / "tasks.md").write_text("mine")
    (folder / "risks.md").unlink()
    assert (await clawbus.run("projects", "new", "官网", "--agents", "A, b,b")).code == 0
    assert (folder / "tasks.md").read_text() == "mine" and "风险" in (folder / "risks.md").read_text()
    assert [each["agents"] for each in (await clawbus.run("projects", "list", "--json")).json()] == [
        ["a", "b"]
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["../up"], "letters"), (["shop", "--agents", "nobody"], "nobody")]
)
async def test_bad_input_changes_nothing(clawbus, arguments, cause):
    before = clawbus.home.config_file.read_text()
    result = await clawbus.run("projects", "new", *arguments)
    assert result.code == 1 and cause in result.err
    assert clawbus.home.config_file.read_text() == before and not (clawbus.home.root / "projects").exists()
