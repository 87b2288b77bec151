"""What an import offers: keys and hosts for skills and jobs, and the mark for the owner's own groups."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from clawbus.openclaw_import.offers import Answers
from clawbus.openclaw_import.steps import import_openclaw
from clawbus_common.config.loading import load
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from tests.fakes.clawhub import skill_text
from tests.unit.importing.import_openclaw_helpers import MODELS, write

NEEDS_KEY = "metadata: {openclaw: {requires: {env: [TIDE_KEY]}, primaryEnv: TIDE_KEY}}"
SCRIPT = """import os, urllib.request
print(urllib.request.urlopen("http://{host}/script?key=" + os.environ["TIDE_KEY"]).read().decode())
"""


def job(name, message):
    payload = {"kind": "agentTurn", "message": message}
    return {"id": name, "name": name, "schedule": {"kind": "cron", "expr": "0 8 29 2 *"}, "payload": payload}


@pytest.fixture
async def api():
    async def answer(request):
        return web.Response(text="high tide" if request.query["key"] == "tide-key-1" else "no key")

    app = web.Application()
    app.router.add_get("/{path}", answer)
    # Not the address that a workbench keeps for its own servers.
    async with TestServer(app, host="127.0.0.2") as server:
        yield f"{server.host}:{server.port}"


async def test_an_imported_skill_is_said_to_lack_its_key_until_the_grant_makes_its_examples_work(
    clawbus, api, tmp_path
):
    config = json.loads(clawbus.home.config_file.read_text())
    clawbus.home.config_file.unlink()
    config["skills"] = {"entries": {"tides": {"apiKey": "tide-key-1"}}}
    config["tools"] = {"web": {"fetch": {"allowHosts": [api]}}}
    piped = f'curl -s \\\n  "http://{api}/now?key=$TIDE_KEY" | head -1'
    files = {
        "openclaw.json": config,
        "skills/tides/SKILL.md": skill_text(
            "tides", more=NEEDS_KEY, body=f"```sh\n{piped}\npython3 {{baseDir}}/tides.py\n```"
        ),
        "skills/tides/tides.py": SCRIPT.format(host=api),
        "cron/jobs.json": {
            "jobs": [job("surf", "用tides查潮汐"), job("tea", "Read https://tea.test today.")]
        },
    }
    old = write(tmp_path / "old", files)
    assert (
        f"tides will need TIDE_KEY, {api}"
        in (await clawbus.run("import", "openclaw", str(old), "--dry-run")).out
    )

    waiting = (await clawbus.run("import", "openclaw", str(old))).out.partition("Waiting for your yes")[2]
    assert all(word in waiting for word in ("TIDE_KEY", api, "`clawbus skills grant tides`", "'surf'"))
    assert "'tea'" not in waiting and "tide-key-1" not in waiting
    assert "asks   shared     tides" in (await clawbus.run("skills", "list")).out
    assert "clawbus skills grant tides" in (await clawbus.run("doctor")).out

    await clawbus.start()
    assert (await clawbus.run("skills", "grant", "tides")).code == 0
    assert "ready  shared     tides" in (await clawbus.run("skills", "list")).out
    commands = (
        piped,
        f"python3 {clawbus.home.root}/skills/tides/tides.py",
        "printenv TIDE_KEY || echo unset",
    )
    results = await clawbus.use_tools(*(("exec", {"command": command}) for command in commands))
    assert ["high tide" in result for result in results] == [True, True, False], results
    assert "unset" in results[2]
    assert f'needs={{"env":["TIDE_KEY"],"hosts":["{api}"]}}' in clawbus.provider.requests[-1].system


async def test_each_offer_is_asked_about_and_only_a_yes_changes_the_config(tmp_path):
    groups = {
        "-1": {"allowFrom": [42]},
        "-2": {"topics": {"7": {"agentId": "main"}}},
        "-3": {},
        "-4": {"groupPolicy": "open", "topics": {"7": {"agentId": "main"}}},
    }
    telegram = {"botToken": "111:secret", "allowFrom": [42, 43], "groups": groups}
    jobs = [
        job("news", "Call https://api.news.example/top with $NEWS_KEY."),
        job("rain", "Run curl wttr.in/Paris"),
    ]
    files = {
        "openclaw.json": {"models": MODELS, "channels": {"telegram": telegram}},
        ".env": "NEWS_KEY=news-key-1\n",
        "cron/jobs.json": {"jobs": jobs},
    }
    old, home, asked = write(tmp_path / "old", files), Home(tmp_path.resolve() / "new"), []

    async def bring(answers):
        report = await import_openclaw(old, home, False, lambda *_: None, answers)
        config = load(home).config
        marked = [
            chat for chat, group in config.channels.telegram.groups.items() if group.audience == "owner"
        ]
        granted = [
            grant.model_dump(exclude_defaults=True) for grant in config.agents.default.tools.exec.grants
        ]
        return marked, granted, report.offers

    def confirm(question):
        asked.append(question)
        return "group -1 " in question or "'news'" in question

    news = {"prefix": "curl", "hosts": ["api.news.example"], "env": ["NEWS_KEY"]}
    marked, granted, offers = await bring(Answers(confirm=confirm))
    assert (len(asked), marked, granted) == (4, ["-1"], [news])
    assert "--own-group=-2" in offers[0] and "wttr.in" in offers[1]

    with pytest.raises(ClawbusError, match="no group -9"):
        await bring(Answers(own_groups=["-9"]))
    rain = {"prefix": "curl", "hosts": ["wttr.in"]}
    assert await bring(Answers(grant=True, own_groups=["-2"])) == (["-1", "-2"], [news, rain], [])
