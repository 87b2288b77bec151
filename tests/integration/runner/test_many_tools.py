import json

from clawbus_runner.mcp_client.servers import AnyArguments
from clawbus_runner.tools.selection import selected
from clawbus_runner.tools.tool import Tool
from tests.fakes.provider import Failure
from tests.support.harness import until
from tests.support.mcp_host import program


async def test_a_request_has_128_tools_at_most_and_the_owner_learns_of_the_rest(gateway, user):
    many = program(env={"MORE_TOOLS": " ".join(f"job_{number:03}" for number in range(200))})
    gateway.configure(
        mcp={"servers": {"big": many, "small": program()}},
        agents={"defaults": {"model": {"primary": "fake/main", "fallbacks": ["fake/spare"]}}},
    )

    async def both_connected():
        await gateway.ask("hello")
        return {"big__echo", "small__echo"} <= set(gateway.provider.requests[-1].tools)

    await until(both_connected)
    assert "big__job_199" not in gateway.provider.requests[-1].tools
    gateway.provider.script = lambda request: Failure(401) if request.model == "main" else "ok"
    await gateway.ask("run job_199", user=user)
    sent = gateway.provider.requests[-1]
    assert (sent.model, len(sent.tools)) == ("spare", 128)
    assert {"read", "cron", "small__picture", "big__job_199"} <= set(sent.tools)
    logged = (await gateway.run("prompt", f"agent:main:openresponses-user:{user}", "--json")).json()
    assert logged["tools"] == sent.body["tools"]

    (notice,) = [reply.text for reply in await gateway.events("reply.ready") if "left out" in reply.text]
    assert "takes at most 128 tools" in notice and "big__job_1" in notice
    assert "big__job_198" in (await gateway.say_live("/tools", session=user)).text.partition("Too much")[2]
    report = json.loads((await gateway.run("doctor", "--offline", "--json")).out)
    assert {"check": "troubles", "status": "warning", "message": notice} in report["checks"]


def test_a_devices_tools_stay_and_one_large_tool_pushes_out_no_small_one():
    def tool(name, server, words=1):
        return Tool(name, "word " * words, AnyArguments, None, False, parameters={}, server=server)

    tools = [
        tool("a__huge", "a", 5000),
        *(tool(f"a__t{n}", "a") for n in range(9)),
        tool("device__lamp", None),
    ]
    kept = selected(tools, 3, 1000, lambda: "")
    assert [each.name for each in kept] == ["a__t0", "a__t1", "device__lamp"]
