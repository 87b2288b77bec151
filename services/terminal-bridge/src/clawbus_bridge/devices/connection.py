"""One device's connection, from its hello until either side hangs up."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from starlette.websockets import WebSocketDisconnect

from clawbus_bridge.devices.dialogue import MOST_UNANSWERED, Dialogue
from clawbus_bridge.devices.microphone import BYTES_A_SECOND, Microphone
from clawbus_bridge.devices.own_tools import OwnTools
from clawbus_bridge.devices.speaker import FRAME_MS, RATE, Speech
from clawbus_bridge.devices.wire import FRAMINGS, MALFORMED, NORMAL, NOT_ALLOWED, Frame, Hangup, Wire
from clawbus_common.access.device_chats import chat_of, settings_of
from clawbus_common.contracts import devices
from clawbus_common.events.base import Address
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr

HELLO_SECONDS = 5
WATCH_SECONDS = 0.25
# The device takes 120 s without a frame for a dead line.
KEEP_ALIVE_SECONDS = 30
# How long nothing is announced, since the user may be about to speak.
QUIET_AFTER_HELLO, QUIET_AFTER_AUDIO, QUIET_AFTER_ABORT = 0.2, 1.0, 3.0
# A device may be this many seconds of audio ahead of the clock. Any frame counts as some.
MOST_AHEAD_SECONDS = 90
FRAME_SECONDS = 0.01


class DeviceConnection:
    """Reads a device's frames, and passes them to its microphone, its dialogue and its tools."""

    def __init__(self, service: Service, wire: Wire, chat: Address, is_paired: Callable[[], bool]) -> None:
        self._service = service
        self._wire = wire
        self._chat = chat
        self._is_paired = is_paired
        self._dialogue = Dialogue(service, chat, wire)
        self._speaker = self._dialogue.speaker
        self._microphone = Microphone()
        self._tools = OwnTools(wire)
        self._said = asyncio.Queue[tuple[str | bytes, Speech | None] | None]()
        self._is_replaced = asyncio.Event()
        self._last_active = self._received_until = time.monotonic()

    def give_way(self) -> None:
        """Ends this connection soon, since the device has connected again."""
        self._is_replaced.set()

    async def run(self, framing: str | None) -> None:
        """Serves the device until either side hangs up. `framing` is its `Protocol-Version` header."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._watch())
                has_tools = await self._shake_hands(framing)
                log = self._service.log
                tasks.create_task(devices.list_tools(self._chat).serve(log, self._tools.listed))
                tasks.create_task(devices.call_tool(self._chat).serve(log, self._tools.call))
                tasks.create_task(self._tools.discover(has_tools))
                tasks.create_task(self._dialogue.run())
                await self._read()
        except* Hangup as group:
            hangup = group.exceptions[0]
            assert isinstance(hangup, Hangup)
            with suppress(WebSocketDisconnect):
                await self._wire.hang_up(hangup)
        except* WebSocketDisconnect:
            pass
        finally:
            self._said.put_nowait(None)
            await self._dialogue.inbox.save()

    async def pass_on(self) -> None:
        """Hands each request to the dialogue. It outlasts `run`, in case the device hangs up right after one."""
        while (said := await self._said.get()) is not None:
            if self._is_paired():
                await self._dialogue.hear(*said)

    async def _shake_hands(self, framing: str | None) -> bool:
        """Answers the device's hello, and returns whether it has tools."""
        try:
            async with asyncio.timeout(HELLO_SECONDS):
                hello = await self._wire.receive()
        except TimeoutError:
            raise Hangup(
                NOT_ALLOWED, tr("No hello came within {seconds} s.", seconds=HELLO_SECONDS)
            ) from None
        if isinstance(hello, bytes) or hello.type != "hello":
            raise Hangup(MALFORMED, tr("The first frame must be a hello."))
        if (version := framing or str(hello.version or 1)) not in map(str, FRAMINGS):
            raise Hangup(MALFORMED, tr("The protocol version must be 1, 2 or 3."))
        if (hello.audio_params or {}).get("format", "opus") != "opus":
            raise Hangup(MALFORMED, tr("The audio format must be opus."))
        self._wire.framing = int(version)
        audio = {"format": "opus", "sample_rate": RATE, "channels": 1, "frame_duration": FRAME_MS}
        await self._wire.send("hello", version=int(version), transport="websocket", audio_params=audio)
        self._speaker.keep_quiet(QUIET_AFTER_HELLO)
        return bool((hello.features or {}).get("mcp"))

    async def _read(self) -> None:
        while True:
            frame = await self._wire.receive()
            if isinstance(frame, bytes):
                self._take_audio(self._microphone.decode(frame))
            else:
                self._count(FRAME_SECONDS)
                self._take(frame)
            # Frames that have arrived already would otherwise keep everyone else waiting.
            await asyncio.sleep(0)

    def _take(self, frame: Frame) -> None:
        """Acts on a text frame. Newer firmware sends other kinds too, which are passed over."""
        match frame.type, frame.state:
            case "listen", "start":
                self._microphone.start(frame.mode or "auto")
            case "listen", "stop":
                self._hear(self._microphone.stop())
            case "listen", "detect":
                self._hear((frame.text or "").strip())
            case "abort", _:
                self._speaker.abort()
                self._speaker.keep_quiet(QUIET_AFTER_ABORT)
            case "mcp", _:
                self._tools.take(frame.payload or {})
            case "goodbye", _:
                raise Hangup(NORMAL, tr("Goodbye."))

    def _take_audio(self, pcm: bytes) -> None:
        self._count(max(len(pcm) / BYTES_A_SECOND, FRAME_SECONDS))
        mode = self._microphone.mode
        if mode == "auto" and self._speaker.is_speaking:
            # Only in realtime mode does a device take its own voice out.
            self._microphone.forget()
            return
        if mode == "manual":
            self._last_active = time.monotonic()
            self._speaker.keep_quiet(QUIET_AFTER_AUDIO)
        self._hear(self._microphone.feed(pcm))

    def _hear(self, said: str | bytes | None) -> None:
        if not said:
            return
        if self._said.qsize() >= MOST_UNANSWERED * 4:
            raise Hangup(NOT_ALLOWED, tr("Requests arrive faster than they can be taken."))
        self._speaker.keep_quiet(0)
        self._said.put_nowait((said, self._speaker.current))

    def _count(self, seconds: float) -> None:
        """Hangs up on a device whose frames run far ahead of the clock."""
        now = time.monotonic()
        self._received_until = max(self._received_until, now) + seconds
        if self._received_until - now > MOST_AHEAD_SECONDS:
            raise Hangup(NOT_ALLOWED, tr("Frames arrive far faster than anyone speaks."))

    async def _watch(self) -> None:
        """Keeps the line alive, and hangs up when the device is idle, unpaired, reassigned or replaced."""
        kept_alive = time.monotonic()
        while not self._is_replaced.is_set():
            config, now = self._service.config.current, time.monotonic()
            if not self._is_paired():
                raise Hangup(NOT_ALLOWED, tr("This device is no longer paired."))
            if chat_of(config, self._chat.chat) != self._chat:
                raise Hangup(NORMAL, tr("This device now speaks for someone else. Connect again."))
            self._last_active = max(self._last_active, self._dialogue.last_reply)
            if self._dialogue.is_waiting or self._speaker.is_busy:
                self._last_active = now
            elif now - self._last_active > settings_of(config, self._chat.chat).idle_seconds:
                raise Hangup(NORMAL, tr("Nobody has spoken for a while."))
            if now - kept_alive > KEEP_ALIVE_SECONDS:
                kept_alive = now
                await self._wire.send("llm", emotion="thinking" if self._dialogue.is_waiting else "neutral")
            with suppress(TimeoutError):
                async with asyncio.timeout(WATCH_SECONDS):
                    await self._is_replaced.wait()
        raise Hangup(NORMAL, tr("This device has connected again."))
