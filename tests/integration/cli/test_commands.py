import json
import socket
from datetime import datetime

import psutil
import pytest

from clawbus_common.events import subjects
from tests.fakes.provider import API_KEY, Failure, call
from tests.support.harness import CLAWBUS, until


def assert_clear_failure(result, cause):
    assert (result.code != 0, result.out) == (True, "")
    assert cause in result.err
    assert "Traceback" not in result.err


async def test_chat_prints_the_answer_and_names_the_model(gateway):
    result = await gateway.run("chat", "-m", "你好")
    assert (result.code, result.out) == (0, "echo: 你好\n")
    assert "fake/main" in result.err
    piped = await gateway.run("chat", stdin="one\n\ntwo\n")
    assert piped.out == "echo: one\necho: two\n"
    assert gateway.provider.requests[-1].said[-3:] == ["你好", "one", "two"]


async def test_an_answer_cannot_drive_the_terminal(gateway):
    gateway.provider.play("a\x1b]52;c;AAAA\x07b")
    assert (await gateway.run("chat", "-m", "hi")).out == "a]52;c;AAAAb\n"


async def test_chat_fails_with_the_cause(gateway):
    assert_clear_failure(await gateway.run("chat", "--agent", "nobody", "-m", "hi"), "no agent 'nobody'")
    gateway.provider.play(Failure(402))
    assert_clear_failure(await gateway.run("chat", "-m", "hi"), "balance")


async def test_events_prompt_and_replay_show_a_turn_as_it_happened(gateway, user):
    key = f"agent:main:openresponses-user:{user}"
    gateway.provider.play(call("read", path="AGENTS.md"), "done")
    await gateway.ask("look", user=user)
    await gateway.ask("thanks", user=user)

    lines = [
        json.loads(line)
        for line in (await gateway.run("events", "--session", key, "--json")).out.splitlines()
    ]
    assert [line["seq"] for line in lines] == sorted({line["seq"] for line in lines})
    assert all(datetime.fromisoformat(line["time"]).tzinfo and line["audience"] == "owner" for line in lines)
    assert len({line["traceId"] for line in lines}) == len({line["cause"] for line in lines}) == 2

    requested = [line["seq"] for line in lines if line["type"] == "model.requested"]
    for seq, sent in zip(requested, gateway.provider.requests, strict=True):
        shown = (await gateway.run("prompt", key, "--at", str(seq), "--json")).json()
        assert shown == {"model": "fake/main", "messages": sent.messages, "tools": sent.body["tools"]}

    replay = await gateway.run("replay", key, "--strict")
    assert (replay.code, "the log is intact" in replay.out, "read(" in replay.out) == (0, True, True)
    assert len(gateway.provider.requests) == 3
    assert_clear_failure(await gateway.run("prompt", "agent:main:nothing"), "no session")


@pytest.mark.damages_log
async def test_replay_finds_a_missing_event_and_the_gateway_ends_cleanly(clawbus):
    await clawbus.start()
    await clawbus.ask("hi", user="a")
    key = "agent:main:openresponses-user:a"
    lost = next(r for r in await clawbus.records(subjects.session(key)) if r.event.type == "prompt.changed")
    async with clawbus.log() as log:
        await log.jetstream.delete_msg(subjects.STREAM, lost.seq)
    result = await clawbus.run("replay", key)
    assert (result.code, f"event {lost.seq}, which is missing" in result.out) == (1, True)

    assert_clear_failure(await clawbus.run("gateway", "run"), "already running")
    children = psutil.Process(clawbus.gateway.pid).children()
    assert await clawbus.stop() == 0
    assert children and not any(child.is_running() for child in children)
    assert "Traceback" not in clawbus.output
    assert_clear_failure(await clawbus.run("events"), "No gateway is running")


async def test_events_follow_prints_what_happens_later(gateway, user):
    follower = await gateway.spawn(
        CLAWBUS, "events", "--follow", "--session", f"agent:main:openresponses-user:{user}"
    )
    await gateway.ask("followed words", user=user)
    await until(lambda: "turn.ended         echo: followed words" in gateway.output)
    follower.terminate()


@pytest.mark.parametrize(
    "command", [["chat", "-m", "hi"], ["sessions", "list", "--json"], ["replay", "--all"]]
)
async def test_a_command_that_needs_the_log_says_that_no_gateway_runs(clawbus, command):
    assert_clear_failure(await clawbus.run(*command), "clawbus gateway start")


@pytest.mark.parametrize("command", [["config", "validate"], ["gateway", "run"], ["start", "-m", "hi"]])
async def test_a_broken_config_is_named_and_left_alone(clawbus, command):
    clawbus.configure(gateway={"prot": 1})
    before = clawbus.home.config_file.read_text()
    assert_clear_failure(await clawbus.run(*command), "gateway.prot: unknown key. Did you mean 'port'?")
    assert clawbus.home.config_file.read_text() == before


@pytest.mark.parametrize("command", [["gateway", "run"], ["start", "-m", "hi"]])
async def test_a_port_in_use_is_named(clawbus, command):
    with socket.create_server(("127.0.0.1", clawbus.port)):
        assert_clear_failure(await clawbus.run(*command), f"Port {clawbus.port} is already in use")


async def test_init_picks_the_provider_whose_key_is_there_and_overwrites_nothing(clawbus):
    clawbus.home.config_file.unlink()
    clawbus.env["DEEPSEEK_API_KEY"] = API_KEY
    first = await clawbus.run("init")
    assert "deepseek/" in first.out
    assert API_KEY not in first.out + first.err + clawbus.home.config_file.read_text()
    assert clawbus.home.env_file.stat().st_mode & 0o077 == 0
    assert (await clawbus.run("config", "validate", "--json")).json() == {"valid": True, "warnings": []}

    (clawbus.workspace / "AGENTS.md").write_text("mine")
    files = [clawbus.home.config_file, clawbus.home.env_file, clawbus.workspace / "AGENTS.md"]
    before = [file.read_text() for file in files]
    assert (await clawbus.run("init")).code == 0
    assert [file.read_text() for file in files] == before


async def test_without_a_key_init_picks_a_local_model(clawbus):
    clawbus.home.config_file.unlink()
    assert "with the model local/" in (await clawbus.run("init")).out


async def test_a_chinese_home_gets_chinese_output_errors_and_help(clawbus):
    clawbus.configure(language="zh")
    assert (await clawbus.run("config", "set", "budget.dailyUsd", "5")).out == "已设置 budget.dailyUsd。\n"
    assert (await clawbus.run("agents", "remove", "nobody")).err.startswith("错误：没有智能体 'nobody'")
    shown = (await clawbus.run("gateway", "--help")).out
    assert "在后台启动，就绪后返回。\n" in shown and "示例：" in shown
    assert "没有正在运行的网关。" in (await clawbus.run("gateway", "status")).out


async def test_json_is_english_in_a_chinese_home(gateway):
    async def printed(language, *arguments):
        gateway.configure(language=language)
        result = await gateway.run(*arguments)
        return result.out + result.err

    job = (await gateway.run("cron", "add", "-m", "tea", "--every", "2h", "--json")).json()
    for command in (["cron", "list"], ["cron", "run", "nothing"], ["config", "get", "bus.url"]):
        assert await printed("zh", *command, "--json") == await printed("en", *command, "--json")
        assert await printed("zh", *command) != await printed("en", *command)
    assert (await gateway.run("cron", "remove", job["id"])).code == 0
