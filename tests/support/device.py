"""A voice terminal on loopback: xiaozhi-sdk, with a record of all that it is sent."""

import itertools
import json
import logging
import time
from contextlib import asynccontextmanager

from xiaozhi_sdk import XiaoZhiWebsocket

from clawbus_common.access.paired_devices import Devices
from tests.fakes.provider import tone
from tests.support.harness import until

FRAME_BYTES = 16 * 60 * 2
SPEECH = {"stt": "fake/whisper-1", "tts": "fake/tts-1"}
NUMBERS = itertools.count(1)

logging.getLogger("xiaozhi_sdk").setLevel(logging.ERROR)


def paired(clawbus):
    """A new device's MAC address and token."""
    mac = (0x3C8427000000 + next(NUMBERS)).to_bytes(6).hex(":")
    return mac, Devices(clawbus.home).add(mac)


def socket_url(clawbus):
    return f"ws://127.0.0.1:{clawbus.port}/xiaozhi/v1/"


class Device(XiaoZhiWebsocket):
    def __init__(self, url, token, mode):
        # With a `url` and no `ota_url`, the SDK talks to nobody else.
        super().__init__(self._ignore, url=url, audio_sample_rate=16_000, audio_output_sample_rate=24_000)
        self.websocket_token, self.mode = token, mode
        self.frames, self.audio_times, self._read = [], [], 0

    async def _ignore(self, _):
        pass

    async def _handle_websocket_message(self, message):
        if isinstance(message, bytes):
            self.audio_times.append(time.perf_counter())
        await super()._handle_websocket_message(message)
        self.frames.append({"type": "audio"} if isinstance(message, bytes) else json.loads(message))

    def texts(self, kind):
        return [f.get("text") or f["message"] for f in self.frames if kind in (f["type"], f.get("state"))]

    @property
    def sentences(self):
        return self.texts("sentence_start")

    async def hears(self):
        """The sentences up to the next `tts stop`."""

        def stop():
            unread = enumerate(self.frames[self._read :], self._read + 1)
            return next((end for end, frame in unread if frame.get("state") == "stop"), None)

        start, self._read = self._read, await until(stop)
        return [f["text"] for f in self.frames[start : self._read] if f.get("state") == "sentence_start"]

    async def hears_until(self, last):
        heard = []
        while not any(last in sentence for sentence in heard):
            heard += await self.hears()
        return heard

    async def ask(self, text):
        await self.send_text(text)
        return await self.hears()

    async def play(self, pcm):
        for start in range(0, len(pcm), FRAME_BYTES):
            await self.send_audio(pcm[start : start + FRAME_BYTES].ljust(FRAME_BYTES, b"\0"))

    async def utter(self, pcm=None):
        await self.play(pcm or tone(0.6))
        await self.send_silence_audio()

    async def listen(self, state):
        await self.websocket.send(json.dumps({"type": "listen", "state": state, "mode": self.mode}))


@asynccontextmanager
async def awake(clawbus, mac, token, *, mode="auto", tools=()):
    device = Device(socket_url(clawbus), token, mode)
    await device.set_mcp_tool(tools)
    assert await device.init_connection(mac)
    try:
        yield device
    finally:
        await device.close()
