import json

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
