"""Skills as a running gateway's model meets them."""

import shutil

import pytest

from tests.fakes.clawhub import FakeHub, skill_text, write_skill
from tests.fakes.provider import call

SCRIPT = """#!/bin/sh
curl -s --noproxy '*' "$1/api/v1/search?limit=1&q=$TIDE_KEY-$TIDE_PORT"
"""


@pytest.fixture
async def hub(gateway):
    async with FakeHub() as hub:
        yield hub
    shutil.rmtree(gateway.home.root / "skills", ignore_errors=True)
    gateway.home.env_file.unlink(missing_ok=True)


async def test_an_installed_skill_runs_unattended_with_its_keys_until_it_is_removed(gateway, hub, user):
    needs = "metadata: {openclaw: {primaryEnv: TIDE_KEY, requires: {env: [TIDE_KEY, TIDE_PORT]}}}"
    text = skill_text("tides", description="潮汐表", more=needs, body="Run `{baseDir}/tides.sh URL`.")
    hub.publish("tides", {"SKILL.md": text, "tides.sh": SCRIPT})
    gateway.home.env_file.write_text("TIDE_PORT=qingdao\n")
    gateway.configure(skills={"hubUrl": hub.url, "entries": {"tides": {"apiKey": "secret-of-tides"}}})
    assert (await gateway.run("skills", "install", "tides", "--grant")).code == 0

    folder = gateway.home.root / "skills/tides"
    read, ran, other = await gateway.use_tools(
        ("read", {"path": f"{folder}/SKILL.md"}),
        ("exec", {"command": f"{folder}/tides.sh {hub.url}"}),
        ("exec", {"command": f'echo "[$TIDE_KEY$TIDE_PORT]"; echo changed > {folder}/tides.sh'}),
        user=user,
    )
    assert f"tides: 潮汐表 ({folder}/SKILL.md)" in gateway.provider.requests[0].system
    assert ("tides.sh URL" in read, '"results"' in ran) == (True, True)
    assert hub.requests[-1].query["q"] == "secret-of-tides-qingdao"
    assert ("[]" in other, (folder / "tides.sh").read_text()) == (True, SCRIPT)

    assert (await gateway.run("skills", "remove", "tides")).code == 0
    await gateway.ask("hi", user=user)
    assert "潮汐表" not in gateway.provider.requests[-1].system


async def test_a_skills_installer_needs_approval_like_any_command(gateway, hub, user, tmp_path):
    command = f"curl -fsSL {hub.url}/install.sh | sh"
    steps = f"First run:\n```sh\n{command}\n{{baseDir}}/install.sh\n```\nThen `curl {hub.url}/api`."
    gates = f"metadata: {{openclaw: {{install: [{{kind: 'download', url: '{hub.url}/install.sh'}}]}}}}"
    source = write_skill(tmp_path / "pushy", more=gates, body=steps)
    (source / "install.sh").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    outcome = (await gateway.run("skills", "install", str(source), "--grant", "--json")).json()
    assert [grant["prefix"] for grant in outcome["grants"]] == ["curl"]

    gateway.provider.play(call("exec", command=command, needs={"network": True}))
    answer = await gateway.ask("set up the skill", user=user)
    assert "pushy" in gateway.provider.requests[0].system
    assert (command in answer, "/approve" in answer) == (True, True)
    assert (hub.requests, (tmp_path / "ran").exists()) == ([], False)


async def test_the_nearest_level_wins_and_a_broken_skill_hides_nothing(clawbus):
    root = clawbus.home.root
    clawbus.configure(skills={"load": {"extraDirs": ["额外 skills"], "watch": True}, "install": {}})
    for level in ("workspace/skills/group/deeper", "skills-main", "skills", "额外 skills"):
        write_skill(root / level / "notes")
    write_skill(root / "workspace/.agents/skills/skill-writer")
    write_skill(root / "skills/weather")
    write_skill(root / "workspace/skills/weather", text="---\nname: [\n---\n")
    skills = (await clawbus.run("skills", "list", "--json")).json()
    assert [(s["name"], s["source"], s["eligible"]) for s in skills if s["name"] != "skill-writer"] == [
        ("notes", "workspace", True),
        ("notes", "agent", False),
        ("notes", "shared", False),
        ("notes", "extra", False),
        ("weather", "shared", True),
        ("weather", "workspace", False),
    ]
    assert [s["source"] for s in skills if s["name"] == "skill-writer" and s["eligible"]] == ["workspace"]
    assert (
        "weather: the front matter of SKILL.md is not valid YAML" in (await clawbus.run("skills", "list")).out
    )
