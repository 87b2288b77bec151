"""`clawbus import openclaw`, on homes written here in the formats of both releases."""

import json
import re
import shlex
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from clawbus.host.offline_log import offline_log
from clawbus.openclaw_import.steps import import_openclaw
from clawbus.setup.new_home import prepare_home
from clawbus_common.config.editing import set_value
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import load
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.home.paths import Home
from tests.support.harness import API_KEY, TOKEN
from tests.unit.importing.import_openclaw_helpers import BOTS, MODELS, RICH, WINDOWS, write

PAUSED = "- 喝茶, it's $HOME\nand more"


def table(connection, name, *rows):
    connection.execute(f"CREATE TABLE {name} ({', '.join(rows[0])})")
    connection.executemany(
        f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})", [[*r.values()] for r in rows]
    )
    connection.commit()


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def job(name, schedule, **more):
    return {
        "id": name,
        "name": name,
        "schedule": schedule,
        "payload": {"kind": "agentTurn", "message": name},
    } | more


@pytest.fixture
def old(tmp_path):
    return write(tmp_path / "旧 home", {"openclaw.json": {"models": MODELS}})


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path.resolve() / "new")


async def bring(old, home, dry_run=False):
    return await import_openclaw(old, home, dry_run, lambda *_: None)


async def test_a_gateway_answers_from_an_imported_home_and_keeps_its_jobs(clawbus, old):
    config = json.loads(clawbus.home.config_file.read_text())
    clawbus.home.config_file.unlink()
    config["agents"]["entries"] = {"main": {"workspace": f"{WINDOWS}\\workspace"}}
    hour_ago = int((datetime.now(UTC) - timedelta(minutes=61)).timestamp() * 1000)
    jobs = [
        job("tea", {"kind": "every", "everyMs": 3_600_000, "anchorMs": hour_ago}, delivery={"mode": "none"}),
        job("leap", {"kind": "cron", "expr": "0 8 29 2 *", "tz": "Asia/Shanghai"}),
        job("later", {"kind": "at", "at": "2099-01-01T00:00:00Z"}),
        job("past", {"kind": "at", "at": "2020-01-01T00:00:00Z"}),
        job("off", {"kind": "cron", "expr": "0 8 29 2 *"}, enabled=False, payload={"message": PAUSED}),
        job("dreaming", {"kind": "every", "everyMs": 1000}, declarationKey="memory-core:dreaming"),
    ]
    write(old, {"openclaw.json": config, "workspace/MEMORY.md": "\ufeff喜欢乌龙茶\r\n", "state/.keep": ""})
    with closing(sqlite3.connect(old / "state/openclaw.sqlite")) as database:
        # While this stays open, the rows are only in the WAL file.
        database.execute("PRAGMA journal_mode = WAL")
        rows = [{"name": each["name"], "job_json": json.dumps(each)} for each in jobs]
        table(database, "cron_jobs", *rows, {"name": "torn", "job_json": '{"id": "to'})
        before = contents(old)
        tried = (await clawbus.run("import", "openclaw", str(old), "--dry-run", "--json")).json()
        assert (tried["jobs"], tried["files"], contents(clawbus.home.root)) == (3, 1, {})
        first = await clawbus.run("import", "openclaw", str(old))
        assert first.code == 0, first.err
        assert contents(old) == before
    assert "Files: 1 of 1" in first.err
    for name in ("past", "off", "dreaming", "torn"):
        assert f"'{name}'" in first.out
    for secret in (API_KEY, TOKEN):
        assert secret not in first.out + clawbus.home.config_file.read_text()

    await clawbus.start()
    listed = {j["name"]: j for j in (await clawbus.run("cron", "list", "--json")).json()}
    assert listed.keys() == {"tea", "leap", "later"}
    assert datetime.fromisoformat(listed["tea"]["nextRunAt"]).timestamp() == pytest.approx(
        hour_ago / 1000 + 7200, abs=1
    )
    assert clawbus.provider.requests == []
    assert await clawbus.ask("hello")
    assert "喜欢乌龙茶" in clawbus.provider.requests[0].system
    kept = (clawbus.home.root / "imported/jobs-left-out.md").read_text()
    assert '"message": "past"' in kept and "dreaming" not in kept
    (command,) = re.findall(r"`sh\nclawbus (.*?)\n`", kept, re.S)
    assert (await clawbus.run(*shlex.split(command))).code == 0
    added = (await clawbus.events("job.added"))[-1].job
    assert (added.name, added.text, added.schedule.cron) == ("off", PAUSED, "0 8 29 2 *")
    refused = await clawbus.run("import", "openclaw", str(old))
    assert refused.code != 0 and "gateway stop" in refused.err
    assert (await clawbus.run("cron", "remove", "tea")).code == 0
    await clawbus.stop()
    again = await bring(old, clawbus.home)
    assert (again.jobs, again.files, again.secrets) == (0, 0, [])


async def test_every_key_is_carried_converted_or_named(old, home):
    write(old, {"openclaw.json": RICH, "tools/a.js": "run()", "tools/b.js": "help()"})
    report = await bring(old, home)
    loaded, said = load(home), report.text()
    config = loaded.config
    assert loaded.warnings == ()
    assert (config.gateway.bind, config.gateway.auth.token) == ("loopback", "a pass#word's")
    assert (config.agents.default.id, config.agents.find("main").name) == ("coder", "尤里")
    assert config.model_chain(config.agents.default) == ["fake/main"]
    assert (config.session.dm_scope, config.agents.defaults.heartbeat.target) == ("main", "none")
    assert [(b.agent_id, b.match.account_id) for b in config.bindings] == [("coder", "worker")]
    telegram = config.channels.telegram
    assert {name: {"botToken": bot.bot_token} for name, bot in telegram.bots.items()} == BOTS
    assert (config.owners, telegram.groups["-100"].system_prompt) == ({"telegram:42"}, "Costs ${PRICE}")
    servers = config.mcp.servers
    assert servers["tool"].args == (str(home.root / "imported/tools/a.js"), "--api-key", "flag-secret")
    assert (home.root / "imported/tools/b.js").read_text() == "help()"
    assert (servers["far"].url[-16:], servers["far"].headers) == (
        "key=query-secret",
        {"Authorization": "Bearer h-secret"},
    )
    for named in ("gateway.bind", "novelty", "discord", "allowFrom[1]", "LOST_TOKEN", "mood", "'gone'"):
        assert named in said
    assert "openai-codex/gpt-5.4 needs a subscription login" in said and "Replacement: openai/" in said
    assert (
        "-secret"
        not in said + home.config_file.read_text() + next(home.root.glob("state/imports/*")).read_text()
    )
    assert home.env_file.stat().st_mode & 0o077 == 0


async def test_credential_stores_and_paired_people(old, home):
    telegram = {
        "accounts": {"default": {"tokenFile": "/home/x/.openclaw/bot.txt"}, "worker": {"botToken": "${W}"}}
    }
    config = {
        "models": MODELS,
        "gateway": {"auth": {"token": {"source": "file", "provider": "vault", "id": "/port/token"}}},
        "secrets": {"providers": {"vault": {"source": "file", "path": "~/.openclaw/vault.json"}}},
        "skills": {"entries": {"tea": {"apiKey": {"source": "store", "id": "TEA"}}}},
        "agents": {"defaults": {"model": "anthropic/claude-opus-4-6"}},
        "channels": {"telegram": telegram},
    }
    profiles = {
        "fake:default": {"type": "api_key", "provider": "fake", "key": "from-json"},
        "anthropic:me": {"type": "token", "provider": "anthropic", "token": "a-login"},
    }
    shared = {"profiles": {"deepseek:a": {"type": "api_key", "provider": "deepseek", "key": "from-sqlite"}}}
    write(
        old,
        {
            "openclaw.json": "\ufeff// mine\r\n" + json.dumps(config)[:-1] + ",}\r\n",
            ".env": '\ufeffexport W="2:w"\r\n',
            "bot.txt": "1:d\r\n",
            "vault.json": {"port": {"token": "from-vault"}},
            "agents/main/agent/auth-profiles.json": {"version": 1, "profiles": profiles},
            "credentials/telegram-allowFrom.json": {"allowFrom": ["7", 8]},
            "state/.keep": "",
        },
    )
    with closing(sqlite3.connect(old / "state/openclaw.sqlite")) as database:
        table(
            database,
            "config_machine_state",
            {"state_key": "authProfiles.store", "value_json": json.dumps(shared)},
        )
        table(database, "secret_store_entries", {"name": "TEA", "value": "from-store", "deleted_at_ms": None})
        table(
            database,
            "channel_pairing_allow_entries",
            {"channel_key": "telegram", "account_id": "worker", "entry": "9"},
        )
    report = await bring(old, home)
    config = load(home).config
    assert (config.gateway.auth.token, config.skills.entries["tea"].api_key) == ("from-vault", "from-store")
    assert config.models.providers["fake"].api_key == "from-json"
    assert "=from-sqlite" in home.env_file.read_text() and "a-login" not in home.env_file.read_text()
    bots = {name: (bot.bot_token, bot.dm_allow_from) for name, bot in config.channels.telegram.bots.items()}
    assert bots == {"default": ("1:d", ["7", "8"]), "worker": ("2:w", ["9"])}
    assert (config.owners, report.paired_people) == ({"telegram:7"}, 3)


async def test_older_spellings_in_the_stores_and_a_provider_that_only_openclaw_knows(old, home):
    config = {
        "models": MODELS,
        "agents": {"defaults": {"model": {"primary": "qianfan/ernie", "fallbacks": ["groq/llama"]}}},
        "channels": {"telegram": {"defaultAccount": "worker", "accounts": BOTS}},
    }
    profiles = {
        "fake:default": {"mode": "api_key", "apiKey": "older-key"},
        "groq:default": {"type": "api_key", "key": {"source": "env", "id": "MINE"}},
    }
    files = {
        "openclaw.json": config,
        ".env": "MINE=referred-key",
        "agents/main/agent/auth-profiles.json": {"profiles": profiles},
        "credentials/telegram-allowFrom.json": ["7"],
    }
    report = await bring(write(old, files), home)
    loaded = load(home)
    assert loaded.config.models.providers["fake"].api_key == "older-key"
    assert loaded.environment["GROQ_API_KEY"] == "referred-key"
    assert [bot.dm_allow_from for bot in loaded.config.channels.telegram.bots.values()] == [[], ["7"]]
    (problem,) = report.problems
    assert "qianfan/ernie will not answer" in problem and "baseUrl" in problem


async def test_agents_kept_in_folders_of_the_main_workspace(old, home):
    agents = [{"id": "main"}, {"id": "ceo-agent", "workspace": "~/.openclaw/workspace/agents/ceo-agent"}]
    files = {
        "memory.md": "home note",
        "workspace/agents/ceo-agent/memory.md": "decide",
        "workspace/agents/qa-agent/AGENTS.md": "check",
        "workspace/projects/网站/tasks.md": "launch",
        "workspace/design-styles/dark.md": "black",
    }
    await bring(write(old, {"openclaw.json": {"models": MODELS, "agents": {"list": agents}}} | files), home)
    places = ["workspace/memory.md", "workspace-ceo-agent/memory.md", "workspace-qa-agent/AGENTS.md"]
    places += ["projects/网站/tasks.md", "design-styles/dark.md"]
    assert [(home.root / place).read_text() for place in places] == list(files.values())
    assert not (home.root / "workspace/agents").exists()
    assert load(home).config.projects["网站"].agents == ["main", "ceo-agent", "qa-agent"]


async def test_workspaces_with_synced_copies_of_shared_memory(old, home):
    config = {
        "models": MODELS,
        "channels": {"telegram": {"accounts": {"worker": {"token": "2:w", "allowFrom": ["42"]}}}},
        "agents": {"worker_01": {"bindings": {"telegram": "worker"}}},
    }
    files = {
        "workspace/memory/shared/a.md": "new",
        "workspace/memory/shared/b.md": "same",
        "workspaces/worker_01/memory/shared/a.md": "stale",
        "workspaces/worker_01/memory/shared/b.md": "same",
        "workspaces/worker_01/AGENTS.md": "Rules.\n",
        "workspaces/worker_01/SYSTEM_PROMPT.md": "\ufeff你是尤尤。\r\n",
        "common_knowledge/c.md": "known",
    }
    await bring(write(old, {"openclaw.json": config} | files), home)
    worker = home.root / "workspace-worker_01"
    assert (worker / "AGENTS.md").read_text() == "Rules.\n\n你是尤尤。\n"
    assert [(f.name, f.read_text()) for f in worker.glob("shared-before-import/*")] == [("a.md", "stale")]
    assert not (worker / "memory/shared").exists()
    assert (home.root / "workspace/memory/shared/a.md").read_text() == "new"
    assert (home.root / "common_knowledge/c.md").read_text() == "known"
    assert [(b.agent_id, b.match.account_id) for b in load(home).config.bindings] == [("worker_01", "worker")]


async def test_paths_from_a_state_folder_with_another_name(old, home):
    agents = [
        {"id": "main"},
        {"id": "b", "workspace": "D:\\oc\\second"},
        {"id": "c", "workspace": "E:\\c\\workspace"},
    ]
    config = {
        "models": MODELS,
        "agents": {"defaults": {"model": "fake/main", "workspace": "D:\\oc\\workspace"}, "list": agents},
        "skills": {"load": {"extraDirs": ["D:\\oc\\extra"]}},
    }
    files = {"workspace/SOUL.md": "soul", "second/MEMORY.md": "b's", "extra/tea/SKILL.md": "brew"}
    write(old, {"openclaw.json": config} | files)
    (old / "second/SOUL.md").symlink_to("../workspace/SOUL.md")
    report = await bring(old, home)
    assert [(home.root / "workspace-b" / name).read_text() for name in ("SOUL.md", "MEMORY.md")] == [
        "soul",
        "b's",
    ]
    assert (home.root / "workspace-c/SOUL.md").read_text() != "soul"
    assert [line[:18] for line in report.problems] == ["The workspace of c"]
    assert load(home).config.skills.load.extra_dirs == ["imported/extra"]
    assert (home.root / "imported/extra/tea/SKILL.md").read_text() == "brew"


async def test_a_second_run_brings_what_is_new_and_keeps_every_edit(old, home):
    config = {"models": MODELS, "gateway": {"port": 1000, "auth": {"token": "theirs"}}}
    notes = dict.fromkeys(
        ("workspace/both.md", "workspace/theirs.md", "workspace/ours.md", "workspace/gone.md"), "1"
    )
    await bring(write(old, {"openclaw.json": config} | notes), home)
    write(
        home.root,
        {"workspace/both.md": "ours", "workspace/ours.md": "ours", ".env": "CLAWBUS_GATEWAY_TOKEN=ours\n"},
    )
    (home.root / "workspace/gone.md").unlink()
    set_value(home, ("gateway", "port"), 2000)
    config |= {"agents": {"list": [{"id": "main"}, {"id": "coder"}]}}
    await bring(
        write(old, {"openclaw.json": config, "workspace/both.md": "2", "workspace/theirs.md": "2"}), home
    )
    found = {file.name: file.read_text() for file in home.root.glob("workspace/[a-z]*")}
    assert found == {"both.md": "ours", "both.md.from-openclaw": "2", "ours.md": "ours", "theirs.md": "2"}
    config = load(home).config
    assert (config.gateway.port, config.gateway.auth.token, len(config.agents.all)) == (2000, "ours", 2)


async def test_an_interrupted_import_goes_on_in_a_home_that_init_made(old, home):
    prepare_home(home, "zh")
    config = {"models": MODELS, "gateway": {"port": 1000, "auth": {"token": "theirs"}}}
    write(old, {"openclaw.json": config, "workspace/AGENTS.md": "rules", "workspace/SOUL.md": "soul"})

    def interrupt(*_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        await import_openclaw(old, home, False, interrupt)
    assert (await bring(old, home)).files == 1
    config = load(home).config
    assert (config.gateway.port, config.gateway.auth.token, config.language) == (1000, "theirs", "zh")
    assert config.model_chain(config.agents.default) == ["fake/main"]
    assert (home.root / "workspace/SOUL.md").read_text() == "soul"
    assert not (home.root / "workspace/BOOTSTRAP.md").exists()


async def test_a_job_from_a_guests_chat_keeps_that_audience(clawbus, old):
    clawbus.home.config_file.unlink()
    every = {"kind": "every", "everyMs": 86_400_000}
    asked = job(
        "guest", every, sessionKey="agent:main:telegram:direct:43", delivery={"mode": "announce", "to": "43"}
    )
    config = {"models": MODELS, "channels": {"telegram": {"botToken": "1:a", "allowFrom": [42, 43]}}}
    write(
        old, {"openclaw.json": config, "cron/jobs.json": {"version": 1, "jobs": [asked, job("owner", every)]}}
    )
    report = await bring(old, clawbus.home)
    assert "paused" not in report.text()
    async with offline_log(LiveConfig(clawbus.home)) as log:
        jobs = [record.event.job async for record in log.read(subjects.JOBS)]
    assert [(j.creator.audience.kind, j.to.chat) for j in jobs] == [("person", "43"), ("owner", "42")]


async def test_a_wrong_folder_or_a_torn_config_changes_nothing(old, home):
    with pytest.raises(ClawbusError, match="There is no folder"):
        await bring(old / "missing", home)
    with pytest.raises(ClawbusError, match="must not change"):
        await bring(old, Home(old.resolve() / "home"))
    with pytest.raises(ClawbusError, match=r"openclaw\.json is not valid JSON5"):
        await bring(write(old, {"openclaw.json": "{ gateway: "}), home)
    assert not home.root.exists()
