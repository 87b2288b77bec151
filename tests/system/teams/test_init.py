import json
import re

import pytest

from clawbus_common.config.loading import load
from tests.system.teams.scripts import contents, init_team

SEVEN = ["main", "ceo", "coordinator", "planner", "research", "coding", "qa"]


@pytest.mark.parametrize(
    ("team", "ids"), [("solo", ["main"]), ("trio", ["main", "work", "study"]), ("seven", SEVEN)]
)
async def test_a_team_is_made_in_an_empty_home_and_a_second_run_changes_nothing(clawbus, team, ids):
    clawbus.home.config_file.unlink()
    clawbus.env["DEEPSEEK_API_KEY"] = "sk-not-a-real-key-0123456789"
    await init_team(clawbus, team, "--language", "zh")
    agents = (await clawbus.run("agents", "list", "--json")).json()
    assert [agent["id"] for agent in agents] == ids
    assert {agent["model"] for agent in agents} == {"deepseek/deepseek-flash"}
    before = contents(clawbus.home.root)
    assert all(re.search("[一-龥]", data.decode()) for name, data in before.items() if name.endswith(".md"))
    assert (await init_team(clawbus, team)).err == ""
    assert contents(clawbus.home.root) == before


async def test_what_the_user_set_and_wrote_stays(clawbus):
    listed = [
        {"id": "main", "model": "fake/spare", "historyLimit": 50},
        {"id": "coding", "tools": {"deny": ["exec"]}},
        {"id": "poet"},
    ]
    clawbus.configure(agents={"list": listed, "defaults": {"subagents": {"allowAgents": ["poet"]}}})
    written = json.loads(clawbus.home.config_file.read_text())
    clawbus.home.config_file.write_text(f"\ufeff// 我的配置\r\n{json.dumps(written)}\r\n", newline="")
    await clawbus.run("init")
    rules = clawbus.workspace / "AGENTS.md"
    own = "<!-- mine -->\n" + rules.read_text()
    rules.write_text(own)
    before = load(clawbus.home).config

    result = await init_team(clawbus, "seven")
    after = load(clawbus.home).config
    main, coding = after.agents.listed[:2]
    assert (after.models, after.agents.defaults) == (before.models, before.agents.defaults)
    assert (main.model.primary, main.history_limit, coding.tools.allow) == ("fake/spare", 50, [])
    assert main.subagents.allow_agents == ["poet", "ceo", "planner", "research", "coding", "qa"]
    assert after.subagents(after.agents.find("qa")).allow_agents == []
    assert "// 我的配置" in clawbus.home.config_file.read_text()
    assert rules.read_text() == own and "AGENTS.seven.md" in result.err
    assert "Grade each request" in (clawbus.workspace / "AGENTS.seven.md").read_text()
    assert "# Coding" in (clawbus.home.root / "workspace-coding/AGENTS.md").read_text()


async def test_a_home_without_a_main_keeps_its_default_agent_its_files_and_its_refusals(clawbus):
    clawbus.configure(agents={"list": [{"id": "amy"}]}, tools={"agentToAgent": {"enabled": False}})
    (clawbus.workspace / "memory/shared").mkdir(parents=True)
    result = await init_team(clawbus, "trio")
    config = load(clawbus.home).config
    assert config.agents.default.id == config.shared_writer.id == "amy"
    assert config.workspace(clawbus.home, config.agents.default) == clawbus.workspace
    assert not config.tools.agent_to_agent.enabled
    assert all(hint in result.err for hint in ("--agent main", "agentToAgent.enabled", "sharedWriter"))


async def test_an_unknown_team_is_refused_with_the_names_of_those_there_are(clawbus):
    result = await clawbus.run("init", "--team", "nine")
    assert result.code != 0 and "seven" in result.err
