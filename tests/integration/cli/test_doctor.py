import json
import socket

import pytest

from clawbus.doctor.files import check_env_file, check_workspaces
from clawbus.doctor.host import check_confinement, check_disk
from clawbus.doctor.repairs import repair
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import load
from clawbus_common.home.paths import Home
from tests.fakes.provider import API_KEY
from tests.unit.cli.doctor_helpers import MODEL, warnings

WRONG_SHAPES = """\
// 家里的机器人
{
  providers: {
    // in the cellar
    lab: { base_url: "http://lab.test/v1", apiKey: "${LAB_KEY}", models: ["big"] },
  },
  channels: { $include: "bots.json5" },
  agents: {
    defaults: { model: "lab/big" }, // cheap enough
    main: { bindings: { telegram: "default" } },
    cook: { name: "厨师", bindings: { telegram: "kitchen" } },
  },
}
"""
BOTS = """\
{ "telegram": { "accounts": {
  "default": { "token": "1:a", "allowFrom": ["YOUR_USER_ID"] }, // the first
  "kitchen": { "token": "2:b" },
} } }
"""


@pytest.fixture
def home(tmp_path):
    tmp_path.chmod(0o700)
    return Home(tmp_path.resolve())


async def examined(clawbus, *flags):
    finished = await clawbus.run("doctor", "--json", *flags)
    report = json.loads(finished.out)
    assert report["ok"] == (finished.code == 0), finished.err
    assert API_KEY not in finished.out + finished.err
    return report


def said(report, check, status):
    return " ".join(
        each["message"] for each in report["checks"] if (each["check"], each["status"]) == (check, status)
    )


async def test_a_grant_and_a_model_that_cannot_work_are_named_and_no_agent_is_added_with_one(clawbus):
    clawbus.configure(tools={"exec": {"grants": [{"folders": ["/"]}]}}, budget={"downgradeTo": "antropic/x"})
    found = said(await examined(clawbus, "--offline"), "config", "warning")
    assert "tools.exec.grants[0].folders[0]: " in found and "Did you mean anthropic/x?" in found
    assert (await clawbus.run("agents", "add", "cook", "--model", "antropic/y")).code == 1
    assert not (clawbus.home.root / "workspace-cook").exists()


async def test_without_a_gateway_keys_and_bots_are_tried(clawbus, telegram):
    bot = telegram.add_bot()
    accounts = {"good": {"botToken": bot.token}, "bad": {"botToken": "99:revoked-token-0123456789"}}
    clawbus.configure(
        channels={"telegram": {"apiRoot": telegram.url, "accounts": accounts}},
        agents={
            "list": [
                {"id": "main"},
                {"id": "lost", "model": "nowhere/model"},
                {"id": "poor", "model": "deepseek/deepseek-chat"},
            ]
        },
    )
    with socket.create_server(("127.0.0.1", clawbus.port)):
        report = await examined(clawbus)
    assert len(clawbus.provider.requests) == 1
    assert "fake/main" in said(report, "keys", "ok")
    assert "DEEPSEEK_API_KEY" in said(report, "keys", "error")
    assert "no provider 'nowhere'" in said(report, "models", "error")
    assert "fake/spare has no known price" in said(report, "models", "warning")
    assert "good" in said(report, "bots", "ok")
    assert said(report, "bots", "error").startswith("bad: ")
    assert "revoked-token" not in json.dumps(report)
    assert f"has port {clawbus.port}" in said(report, "gateway", "error")
    assert said(report, "index", "skipped")


async def test_a_wrong_config_is_named_and_neither_replaces_the_good_one_nor_starts(clawbus):
    await clawbus.start()
    report = await examined(clawbus, "--offline")
    assert report["ok"], report
    assert all(
        said(report, check, "ok") for check in ("config", "gateway", "broker", "index", "bindings", "team")
    )
    assert clawbus.provider.requests == []

    for fault, cause in [
        ({"bindings": [{"agentId": "codr", "match": {}}]}, "bindings[0].agentId: There is no agent 'codr'"),
        ({"skills": {"hubUrl": "${NO_HUB}"}}, "skills.hubUrl: ${NO_HUB} is not set. Add NO_HUB="),
        ({"session": {"dmScop": "main"}}, "session.dmScop: unknown key. Did you mean 'dmScope'?"),
    ]:
        clawbus.configure(**fault)
        assert await clawbus.ask("still there?") == "echo: still there?"
        assert cause in clawbus.output
    report = await examined(clawbus)
    assert cause in said(report, "config", "error")
    assert said(report, "keys", "skipped")
    assert said(report, "disk", "ok") + said(report, "disk", "warning")

    await clawbus.stop()
    refused = await clawbus.run("gateway", "run")
    assert refused.code != 0
    assert cause in refused.err
    assert "Traceback" not in refused.err


async def test_fix_repairs_shapes_and_modes_after_a_backup(clawbus):
    home, bots = clawbus.home, clawbus.home.root / "bots.json5"
    home.config_file.write_text(WRONG_SHAPES, encoding="utf-8-sig", newline="\r\n")
    bots.write_text(BOTS)
    home.env_file.write_text("LAB_KEY=a-long-lab-key\n")
    home.env_file.chmod(0o644)
    before = {file.name: file.read_bytes() for file in (home.config_file, bots)}

    report = await examined(clawbus, "--fix", "--offline")
    assert report["ok"], report
    assert {file.name: file.read_bytes() for file in home.resolve(report["backup"]).iterdir()} == before
    config = load(home).config
    assert [(each.agent_id, each.match.account_id) for each in config.bindings] == [
        ("main", "default"),
        ("cook", "kitchen"),
    ]
    assert config.agents.find("cook").name == "厨师"
    assert config.models.lookup("lab/big")[0].base_url == "http://lab.test/v1"
    assert bots.read_text() == BOTS.replace('"token"', '"botToken"').replace('"YOUR_USER_ID"', "")
    text = home.config_file.read_text()
    assert all(kept in text for kept in ("家里的机器人", "in the cellar", "}, // cheap enough", "${LAB_KEY}"))
    assert home.env_file.stat().st_mode & 0o777 == 0o600
    again = repair(home)
    assert (again.done, again.backup) == ([], None)


def test_files_and_settings_that_need_a_warning(home):
    home.config_file.write_text(
        f"{{ {MODEL}, log: {{ lowDiskMb: 1e12 }}, tools: {{ exec: {{ mode: 'full' }} }} }}"
    )
    home.env_file.write_text("GOOD=1\n\nA_KEY: secret\nB_KEY=“secret”\n")
    (skill := home.root / "workspace/skills/天气/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("No front matter.")
    (home.root / "workspace/SOUL.md").write_text("温和", encoding="gbk")
    config = LiveConfig(home)
    assert "Make room" in warnings(check_disk(home, config))
    assert "main runs commands unconfined" in warnings(check_confinement(config))
    assert [finding.message[:7] for finding in check_env_file(home)] == [".env:3:", ".env:4:"]
    found = warnings(check_workspaces(config))
    assert "SOUL.md is not UTF-8" in found
    assert f"{skill}: SKILL.md must start with" in found
