import asyncio
import os
import signal

from clawbus import broker_health
from clawbus.broker import Broker
from clawbus_common.cancelling import stop
from clawbus_common.events.base import Origin
from clawbus_common.events.upkeep import ConsumerNudged
from tests.harness import until


async def test_a_broker_that_stays_silent_is_replaced_and_keeps_the_log(each_server, clawbus, monkeypatch):
    monkeypatch.setattr(broker_health, "LOOKS_BETWEEN_PROBES", 0)
    monkeypatch.setattr(broker_health, "MOST_MISSED_PROBES", 1)
    assert (await clawbus.run("init")).code == 0
    broker, lock = Broker(clawbus.home), clawbus.home.run / "nats.lock"
    await broker.start()
    async with clawbus.log() as log:
        record = await log.append("control.test.kept", ConsumerNudged(), Origin(cause="m1"))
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
