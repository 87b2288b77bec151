"""The official SDK's client, on both transports."""

import subprocess
import sys

import pytest
from mcp import Client
from mcp.client.stdio import StdioServerParameters

from tests.support.harness import CLAWBUS
from tests.support.tasks import REPORT, REQUEST, files_in, over_http, terminals, use


def over_stdio(clawbus, **options):
    return Client(StdioServerParameters(command=CLAWBUS, args=["mcp"], env=clawbus.env), **options)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", [over_http, over_stdio])
async def test_the_same_tools_deliver_the_report(gateway, tmp_path, transport, mode):
    gateway.configure(terminals=terminals(tmp_path / "Desktop"))
    gateway.provider.play(REPORT)
    async with transport(gateway, mode=mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["run_task", "task_status"]
        receipt = await use(client, "run_task", user_input=REQUEST, output_dir="~/Desktop", language=None)
        assert "已把 人工智能调研报告.md 保存到桌面" in receipt
        assert await use(client, "task_status") == receipt
        assert "user_input" in await use(client, "run_task", user_input=["a"], fails=True)
        assert "run_task" in await use(client, "other", fails=True)
    assert files_in(tmp_path) == {"Desktop/人工智能调研报告.md": REPORT}


async def test_http_needs_the_token_and_json(gateway):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    wrong = await gateway.http.post("/mcp", json=ping, headers={"Authorization": "Bearer wrong"})
    broken = await gateway.http.post("/mcp", content="{", headers={"Content-Type": "application/json"})
    assert (wrong.status_code, broken.status_code, (await gateway.http.get("/mcp")).status_code) == (
        401,
        400,
        405,
    )
    assert (await gateway.http.post("/mcp", json=ping)).json()["result"] == {}


async def test_stdio_says_when_no_gateway_runs(clawbus):
    async with over_stdio(clawbus) as client:
        assert "clawbus gateway start" in await use(client, "task_status", fails=True)


def test_the_bridge_starts_without_the_sdk():
    check = "import sys, clawbus_bridge.service; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
