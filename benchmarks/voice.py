"""Times a device's first audio from the frame that ends its speech, with models that answer at once."""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from clawbus_bridge.audio.endpointing import Endpointer
from clawbus_bridge.audio.opus import Decoder
from tests.fakes.provider import tone
from tests.support.device import FRAME_BYTES, SPEECH, Device, awake, paired
from tests.support.harness import home_with_provider

WARM_UP = 3
SILENCE = bytes(FRAME_BYTES)


class TimedDevice:
    """Runs the gateway's own detector on the packets that it sends, to know which one ends the speech."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._decoder = Decoder(16_000)

    async def milliseconds_to_first_audio(self) -> float:
        device, endpointer = self._device, Endpointer()
        device.audio_times.clear()
        for pcm in [tone(0.06)] * 30 + [SILENCE] * 30:
            packet = await device.audio_opus.pcm_to_opus(pcm)
            if endpointer.feed(self._decoder.decode(packet)):
                break
            await device.websocket.send(packet)
        # A real device sends as it records, so the earlier packets have been dealt with.
        await asyncio.sleep(0.06)
        began = time.perf_counter()
        await device.websocket.send(packet)
        await device.hears()
        return (device.audio_times[0] - began) * 1000


async def main(turns: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus:
            clawbus.configure(terminals={"speech": SPEECH})
            clawbus.provider.transcriber = lambda _: "What time is it?"
            clawbus.provider.script = lambda _: "It is half past three. Time for tea."
            await clawbus.start()
            async with awake(clawbus, *paired(clawbus)) as device:
                timed = TimedDevice(device)
                times = [await timed.milliseconds_to_first_audio() for _ in range(WARM_UP + turns)][WARM_UP:]
    median, p95 = statistics.median(times), statistics.quantiles(times, n=20, method="inclusive")[-1]
    print(f"First audio in {turns} turns: median {median:.1f} ms, p95 {p95:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=30)
    asyncio.run(main(**vars(parser.parse_args())))
