import psutil


async def test_a_command_waits_while_the_gateway_restarts_its_broker(clawbus):
    await clawbus.start()
    await clawbus.ask("hello")
    psutil.Process(int((clawbus.home.run / "nats.lock").read_text())).kill()
    result = await clawbus.run("events")
    assert (result.code, "message.received" in result.out) == (0, True), result.err
