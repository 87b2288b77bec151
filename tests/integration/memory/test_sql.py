import asyncio
import json
import os
import re
import sys
from datetime import datetime

import pytest

from clawbus_common.contracts.memory import FORGET, ForgetSessionRequest, all_sessions
from clawbus_common.contracts.sql import SQL, SqlRequest
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Usage
from clawbus_common.events.session import (
    ModelFailed,
    ModelRequested,
    ModelResponded,
    ToolCall,
    ToolFinished,
    ToolRequested,
    TurnStarted,
)
from tests.integration.memory.history import add, charge, ended, say
from tests.support.paths import ROOT

MAIN = "agent:main:main"
MANUAL = (ROOT / "docs/reference/sql.md").read_text()
RUNAWAY = "SELECT sum(hash(range)) FROM range(1000000000000)"


async def ask(log, query, seconds=60, most_rows=100):
    return await SQL.call(log, SqlRequest(query=query, seconds=seconds, most_rows=most_rows), timeout=120)


async def a_turn_with_a_retry_and_an_approved_tool(log):
    def requested(step):
        return ModelRequested(id=f"t1.s{step}", model="a/b", max_tokens=9, pieces=(), digest="")

    call = ToolCall(id="t1.s2.c0", provider_id="x", name="read", arguments='{"path": "笔记.md"}')
    await say(log, MAIN, "m1", "读一下\n\x1b[2J笔记")
    await add(
        *(log, MAIN, "m1", TurnStarted(id="t1", messages=("m1",))),
        *(requested(1), ModelFailed(request="t1.s1", model="a/b", fault="transient", reason="Busy.")),
        requested(2),
        ModelResponded(request="t1.s2", model="a/b", text="", calls=(call,), usage=Usage(input_tokens=10)),
        *[ToolRequested(id=call.id, name="read")] * 2,
        ToolFinished(request=call.id, provider_id="x", name="read", outcome="error", text="No such file."),
        requested(3),
        ModelResponded(request="t1.s3", model="a/b", text="没有。", usage=Usage(input_tokens=20)),
        *(ended("t1"), TurnStarted(id="t2", messages=())),
    )
    for request, usd, outcome in (
        ("t1.s1", 9, "failed"),
        ("t1.s2", 0.25, "reported"),
        ("t1.s3", 0.5, "reported"),
    ):
        await charge(log, MAIN, request, "m1", usd, outcome)


async def test_the_views_tell_what_happened_until_it_is_forgotten(config, log, memory):
    await a_turn_with_a_retry_and_an_approved_tool(log)
    query = """SELECT
        (SELECT list((key, messages, usd)) FROM sessions),
        (SELECT list((turn, outcome, seconds > 0, model_calls, tool_calls, usd) ORDER BY seq) FROM turns),
        (SELECT list((request, outcome, seconds > 0, input_tokens, usd) ORDER BY seq) FROM model_calls),
        (SELECT list((tool, arguments ->> 'path', outcome, result)) FROM tool_calls),
        (SELECT list(role ORDER BY seq) FROM messages),
        (SELECT count(*) FROM events WHERE session_key IS NOT NULL),
        (SELECT (sum(usd), count(session_key)) FROM spending)"""
    async with memory():
        assert (await ask(log, query)).rows[0] == [
            [[MAIN, 4, 0.75]],
            [["t1", "ok", True, 3, 1, 0.75], ["t2", None, None, 0, 0, 0]],
            [
                ["t1.s1", "transient", True, None, 0],
                ["t1.s2", "ok", True, 10, 0.25],
                ["t1.s3", "ok", True, 20, 0.5],
            ],
            [["read", "笔记.md", "error", "No such file."]],
            ["user", "assistant", "tool", "assistant"],
            13,
            [0.75, 2],
        ]
        for example in re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL):
            assert len((await ask(log, example)).rows) == 1, example
        await FORGET.call(log, ForgetSessionRequest(key=MAIN))
        assert (await ask(log, query)).rows[0] == [None, None, None, None, None, 0, [0.75, 0]]
    files = [file for file in config.home.projections.rglob("*") if file.is_file()]
    assert [file.name for file in files if "duckdb" in file.name] == ["sessions.duckdb"]
    assert not any("笔记".encode() in file.read_bytes() for file in files)


async def test_a_huge_query_is_cut_or_stopped(log, memory):
    async with memory():
        many = await ask(log, "FROM range(1000000000000)")
        assert (len(many.rows), "first 100 rows" in many.cuts[0]) == (100, True)
        large = await ask(log, "SELECT sha256(range::VARCHAR) FROM range(1000000)", most_rows=10**6)
        assert (len(large.rows) > 10_000, "too large" in large.cuts[0]) == (True, True)
        long = await ask(log, "SELECT repeat('长', 1000000)")
        assert (long.rows, "cut at 100,000" in long.cuts[0]) == ([["长" * 100_000 + "…"]], True)
        with pytest.raises(ClawbusError, match="needs more than 512 MiB"):
            await ask(log, "SELECT length(repeat('x', 4000000000 + range)) FROM range(9)")
        with pytest.raises(ClawbusError, match=r"stopped after 0\.2 s"):
            await ask(log, RUNAWAY, seconds=0.2)


async def test_a_runaway_holds_up_nothing(log, memory):
    async with memory():
        runaway = asyncio.create_task(ask(log, RUNAWAY, seconds=600))
        assert (await ask(log, "SELECT 1")).rows == [[1]]
        await say(log, MAIN, "m1")
        assert len(await all_sessions(log)) == 1
        assert not runaway.done()
        runaway.cancel()


async def test_the_command_prints_tables_json_and_errors(config, log, memory):
    async def clawbus(*arguments, given=b""):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "clawbus", "sql", *arguments),
            env=os.environ | {"CLAWBUS_HOME": str(config.home.root)},
            **dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE),
        )
        out, err = await process.communicate(given)
        return process.returncode, out.decode(), err.decode()

    await a_turn_with_a_retry_and_an_approved_tool(log)
    async with memory():
        status, out, err = await clawbus(
            "SELECT text, seq FROM messages WHERE text <> '' ORDER BY seq", "--limit", "2"
        )
        assert (status, "first 2 rows" in err) == (0, True)
        assert out.splitlines() == ["text             seq", "读一下\\n[2J笔记    1", "No such file.      9"]
        _, out, _ = await clawbus("-", "--json", given="\ufeffSELECT time\r\nFROM turns;\r\n".encode())
        assert [datetime.fromisoformat(row["time"]).tzinfo is not None for row in json.loads(out)] == [
            True,
            True,
        ]
        status, out, err = await clawbus("FROM mesages", "--json")
        assert (status, out, "mesages" in err, "SHOW TABLES" in err) == (1, "", True, True)
