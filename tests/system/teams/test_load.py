import asyncio

from tests.fakes.provider import call, echo
from tests.support.harness import until


async def test_children_that_fill_every_slot_hold_up_no_chat(clawbus):
    clawbus.configure(agents={"defaults": {"maxConcurrent": 1}})
    await clawbus.start()
    release = asyncio.Event()

    async def script(request):
        if request.text == "slow":
            await release.wait()
        return (
            call("sessions_spawn", task="slow")
            if request.text == "go" and not request.results
            else echo(request)
        )

    clawbus.provider.script = script
    parent = asyncio.create_task(clawbus.ask("go"))
    await until(lambda: any(request.text == "slow" for request in clawbus.provider.requests))
    assert await clawbus.ask("hello") == "echo: hello"
    release.set()
    assert await parent == "echo: echo: slow"
