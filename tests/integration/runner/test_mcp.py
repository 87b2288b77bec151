import asyncio
import base64
import json
import sys
from contextlib import aclosing, suppress
from types import SimpleNamespace

import psutil
import pytest
from aiohttp import web

from clawbus_common.events.base import OWNER, Audience
from clawbus_runner.mcp_client.names import tool_name
from clawbus_runner.tools.tool import ToolError
from tests.fakes import mcp_server
from tests.fakes.web import Site
from tests.support.harness import free_port, until
from tests.support.mcp_host import Host, program

SDK_SERVER = """
import sys
from mcp.server.mcpserver import Context, MCPServer
server = MCPServer("sdk")
@server.tool()
def add(a: int, b: int) -> int:
    return a + b
@server.tool()
async def grow(context: Context) -> None:
    server.add_tool(add, name="grown")
    await context.notify_tools_changed()
server.run(sys.argv[1], **{"port": int(port) for port in sys.argv[2:]})
"""
RUNNER = """
import asyncio, sys
from clawbus_common.config.live import LiveConfig
from clawbus_common.home.paths import Home
from clawbus_runner.mcp_client.servers import McpServers
async def main():
    servers = McpServers(LiveConfig(Home.from_environment()))
    while not await servers.tools():
        print("SDK loaded:", "mcp" in sys.modules, flush=True)
        await asyncio.sleep(0.05)
    print("connected", flush=True)
    await asyncio.Future()
asyncio.run(main())
"""


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture
async def host(clawbus):
    host = Host(clawbus)
    async with aclosing(host.servers):
        yield host


async def test_an_agent_uses_a_servers_tools_and_the_list_of_tools_names_a_dead_one(gateway, user):
    gateway.configure(mcp={"servers": {"s": program(), "dead": {"command": "no-such-program"}}})

    async def offered():
        await gateway.ask("hello")
        return "s__echo" in gateway.provider.requests[-1].tools

    await until(offered)
    echoed, about = await gateway.use_tools(("s__echo", {"text": "你好"}), ("s__about", {}))
    assert echoed == '{"text": "你好"}'
    assert "There is no program" in (await gateway.say_live("/tools", session=user)).text

    server = psutil.Process(json.loads(about)["pid"])
    gateway.configure()
    assert not await offered()
    await until(lambda: gone(server))


async def test_a_servers_tools_are_offered_in_order_with_their_schemas(host):
    wanted = {"include": ["e*", "about", "broken"], "exclude": ["about"]}
    host.configure(
        z=program(toolFilter=wanted, env={"MORE_TOOLS": "broken"}),
        a=program(toolFilter={"include": ["fail"]}, audiences=["owner", "group"]),
        off=program(enabled=False),
    )
    failing, echo = await host.tool("a__fail"), await host.tool("z__echo")
    tools = await host.tools()
    assert list(tools) == ["a__fail", "z__echo", "z__either"]
    assert (echo.parameters, echo.side_effects, failing.side_effects) == (mcp_server.ECHO, False, True)
    assert tools["z__either"].parameters == {
        "type": "object",
        "properties": {"ids": {"type": "array", "items": {}}, "text": {"type": "string"}},
    }
    assert "'broken' is left out" in host.servers.problems()["z"]
    scopes = [
        SimpleNamespace(audience=who) for who in (OWNER, Audience(kind="group"), Audience(kind="person"))
    ]
    assert [echo.available(scope) for scope in scopes] == [True, False, False]
    assert [failing.available(scope) for scope in scopes] == [True, True, False]


async def test_arguments_text_images_failures_and_new_tools_get_through(host):
    host.configure(s=program())
    arguments = {"text": "你好", "snake_case": [1, None], "model_config": 2.5}
    assert json.loads((await host.call("s__echo", **arguments)).text) == arguments
    assert (await host.call(tool_name("s", "查天气", ()), city="杭州")).text == '{"city": "杭州"}'
    picture, failure = await host.call("s__picture"), await host.call("s__fail")
    assert (picture.text, picture.images) == ("a pixel", (base64.b64decode(mcp_server.PIXEL),))
    assert (failure.text, failure.failed, picture.failed) == ("no such city", True, False)
    await host.call("s__grow")
    assert (await host.call("s__grown")).text == "{}"


async def test_a_program_gets_its_own_variables_and_none_of_the_keys(host, monkeypatch):
    monkeypatch.setenv("EXPORTED_API_KEY", "exported-0123456789")
    host.clawbus.home.env_file.write_text("STORED_API_KEY=stored-0123456789\nGIVEN=given value\n")
    host.configure(s=program(env={"MINE": "${GIVEN}"}))
    variables = (await host.about("s"))["env"]
    assert variables["MINE"] == "given value" and "PATH" in variables
    assert not variables.keys() & {"EXPORTED_API_KEY", "STORED_API_KEY", "GIVEN"}


async def test_a_reload_restarts_only_the_servers_that_changed(host):
    host.configure(kept=program(), changed=program(), removed=program())
    before = {
        name: psutil.Process((await host.about(name))["pid"]) for name in ("kept", "changed", "removed")
    }
    host.configure(kept=program(), changed=program(env={"NEW": "1"}))
    assert (await host.about("changed"))["env"]["NEW"] == "1"
    assert (await host.about("kept"))["pid"] == before["kept"].pid
    assert "removed__echo" not in await host.tools()
    await until(lambda: gone(before["changed"]) and gone(before["removed"]))


async def test_dead_and_mute_servers_cost_only_their_own_tools(host):
    host.configure(
        good=program(),
        missing={"command": "no-such-program --flag"},
        failing={"command": "sh", "args": ["-c", "echo 'set WEATHER_KEY' >&2; exit 1"]},
        mute={"command": "sleep", "args": [300], "connectionTimeoutMs": 600_000},
        late={"command": "sleep", "args": [300], "connectionTimeoutMs": 100},
        away={"url": f"http://127.0.0.1:{free_port()}/mcp"},
    )
    assert (await host.call("good__echo", text="hi")).text == '{"text": "hi"}'
    causes = {"missing": "no program", "failing": "set WEATHER_KEY", "mute": "still starting"}
    for server, cause in (causes | {"late": "connectionTimeoutMs", "away": "Cannot reach"}).items():
        await host.problem(server, cause)
    # From now on it finishes in its first step, without once waiting.
    with pytest.raises(StopIteration) as finished:
        host.servers.tools().send(None)
    assert {tool.name.split("__")[0] for tool in finished.value.value} == {"good"}


async def test_a_server_that_hangs_or_dies_in_a_call_fails_that_call_and_works_again(host):
    host.configure(s=program(requestTimeoutMs=2000))
    first = (await host.about("s"))["pid"]
    with pytest.raises(ToolError, match="requestTimeoutMs"):
        await host.call("s__hang")
    assert (await host.about("s"))["pid"] == first
    with pytest.raises(ToolError, match="outcome is unknown"):
        await host.call("s__crash")
    await host.problem("s", "out of cheese")
    second = psutil.Process((await host.about("s"))["pid"])
    assert host.servers.problems() == {}

    second.kill()
    await host.problem("s", "stopped")
    assert (await host.about("s"))["pid"] != second.pid


async def test_no_sdk_is_loaded_until_needed_and_no_program_outlives_a_killed_runner(clawbus):
    runner = await clawbus.spawn(sys.executable, "-c", RUNNER)
    await until(lambda: "SDK loaded" in clawbus.output)
    assert "SDK loaded: True" not in clawbus.output
    clawbus.configure(mcp={"servers": {"s": program("--stubborn")}})
    await until(lambda: "connected" in clawbus.output)
    family = psutil.Process(runner.pid).children(recursive=True)
    assert "sleep" in [process.name() for process in family]

    runner.kill()

    await until(lambda: all(map(gone, family)))


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
async def test_a_remote_server_is_found_once_it_is_up_whichever_transport_it_speaks(host, transport, path):
    port = free_port()
    host.configure(sdk={"url": f"http://127.0.0.1:{port}/{path}"})
    await host.problem("sdk", "Cannot reach")
    server = await host.clawbus.spawn(sys.executable, "-c", SDK_SERVER, transport, str(port))
    assert (await host.call("sdk__add", a=2, b=3)).text == "5"

    add = await host.tool("sdk__add")
    server.kill()
    await server.wait()
    with pytest.raises(ToolError):
        await add.run(add.arguments(a=1, b=1), None)
    await until(lambda: "sdk" in host.servers.problems())


async def test_a_server_of_the_newest_protocol_is_asked_to_announce_its_new_tools(host, monkeypatch):
    monkeypatch.setattr("clawbus_runner.mcp_client.connection.RELIST_SECONDS", 3600)
    host.configure(sdk={"command": sys.executable, "args": ["-c", SDK_SERVER, "stdio"]})
    await host.call("sdk__grow")
    assert (await host.call("sdk__grown", a=2, b=3)).text == "5"


@pytest.mark.parametrize("explained", [False, True])
async def test_headers_are_sent_and_a_forgotten_session_is_renewed_unnoticed(host, explained):
    session, calls = ["first"], []

    async def endpoint(request):
        if request.headers.get("Authorization") != "Bearer good-token-0123":
            return web.Response(status=401)
        if request.method != "POST":
            return web.Response(status=405)
        message = await request.json()
        if message["method"] != "initialize" and request.headers.get("Mcp-Session-Id") != session[0]:
            status = 404 if "Mcp-Session-Id" in request.headers else 400
            # The official SDK's servers explain themselves like this.
            error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": "Session not found"}}
            return web.json_response(error, status=status) if explained else web.Response(status=status)
        calls.append(message["method"])
        reply = mcp_server.answer(message)
        return web.json_response(reply, headers={"Mcp-Session-Id": session[0]}, status=200 if reply else 202)

    async with Site().running() as site:
        site.pages["/mcp/"] = endpoint
        remote = {"url": f"{site.url}/mcp/", "type": "http"}
        host.configure(good=remote | {"headers": {"Authorization": "Bearer good-token-0123"}}, bad=remote)
        await host.problem("bad", "HTTP 401")
        await host.call("good__echo", text="one")
        session[0] = "second"
        assert (await host.call("good__echo", text="two")).text == '{"text": "two"}'
        assert calls.count("tools/call") == 2


async def test_a_stopped_call_leaves_the_server_usable(host):
    host.configure(s=program())
    first = (await host.about("s"))["pid"]
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(host.call("s__hang"), 0.2)
    assert (await host.about("s"))["pid"] == first
