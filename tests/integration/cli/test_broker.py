import asyncio
import os
import signal

from clawbus.host import broker_health
from clawbus.host.broker import Broker
from clawbus_common.bus.cancellation import stop
from clawbus_common.events.base import Origin
from clawbus_common.events.upkeep import ConsumerWoken
from tests.support.harness import until


async def test_a_broker_that_stays_silent_is_replaced_and_keeps_the_log(each_server, clawbus, monkeypatch):
    monkeypatch.setattr(broker_health, "LOOKS_BETWEEN_PROBES", 0)
    monkeypatch.setattr(broker_health, "MOST_MISSED_PROBES", 1)
    assert (await clawbus.run("init")).code == 0
    broker, lock = Broker(clawbus.home), clawbus.home.run / "nats.lock"
    await broker.start()
    async with clawbus.log() as log:
        record = await log.append("control.test.kept", ConsumerWoken(), Origin(cause="m1"))
    silent = lock.read_text()
    os.kill(int(silent), signal.SIGSTOP)
    keeping = asyncio.create_task(broker.keep_running())
    try:
        await until(lambda: lock.read_text() != silent)
        await stop(keeping)
        assert await clawbus.records() == [record]
    finally:
        await stop(keeping)
        await broker.stop()
