"""Says sentences in order, at the pace at which the device plays them."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from clawbus_bridge.audio.opus import Encoder
from clawbus_bridge.devices.sentences import Sentence
from clawbus_bridge.devices.wire import Wire
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Origin
from clawbus_common.text.i18n import tr

logger = logging.getLogger(__name__)

RATE = 24_000
FRAME_MS = 60
# The device drops what exceeds its queue of 20.
FRAMES_AHEAD = 5
# Longer than this without the next sentence, and the user may speak again.
PATIENCE_SECONDS = 2.0


@dataclass(eq=False)
class Speech:
    """One answer or announcement."""

    agent_id: str
    origin: Origin
    is_growing: bool = False
    is_aborted: bool = False
    is_voiceless: bool = False
    """Synthesis failed, so the rest is only shown."""


@dataclass
class QueuedSentence:
    speech: Speech
    sentence: Sentence
    audio: asyncio.Task[bytes] | None = None


OnHeard = Callable[[], None]


class Speaker:
    """Queues sentences, synthesises each just ahead of its turn, and sends the audio."""

    def __init__(
        self,
        wire: Wire,
        synthesise: Callable[[str, Speech], Awaitable[bytes]],
        save_receipts: Callable[[], Awaitable[None]],
    ) -> None:
        self.is_speaking = False
        self._wire = wire
        self._synthesise = synthesise
        self._save_receipts = save_receipts
        self._queue = deque[QueuedSentence | OnHeard]()
        self._changed = asyncio.Event()
        self.current: Speech | None = None
        self._saying: asyncio.Task[None] | None = None
        self._quiet_until = self._played_at = 0.0
        self._sent_ms = 0

    @property
    def is_busy(self) -> bool:
        return self.is_speaking or bool(self._queue)

    def say(self, speech: Speech, sentences: Iterable[Sentence], receipt: OnHeard | None = None) -> None:
        """Queues sentences. `receipt` is called once the last has begun, or the user has cut the speech short."""
        if not speech.is_aborted:
            self._queue.extend(QueuedSentence(speech, sentence) for sentence in sentences)
        if receipt:
            self._queue.append(receipt)
        if self.is_speaking:
            self._prepare_next()
        self._changed.set()

    def keep_quiet(self, seconds: float) -> None:
        """Begins nothing for this long."""
        self._quiet_until = time.monotonic() + seconds
        self._changed.set()

    def abort(self) -> None:
        """Drops the rest of what is being said. What has not begun is said later."""
        if self.current:
            self.current.is_aborted = True
            self._drop(lambda line: line.speech.is_aborted)
            if self._saying:
                self._saying.cancel()

    async def run(self) -> None:
        try:
            while True:
                await self._confirm_heard()
                quiet = self._quiet_until - time.monotonic()
                if not self._queue or quiet > 0:
                    await self._wait(quiet if self._queue else None)
                elif isinstance(first := self._queue[0], QueuedSentence):
                    await self._speak(first.speech)
        finally:
            self._drop(lambda _: True)

    async def _speak(self, speech: Speech) -> None:
        """Puts the device into speaking mode for as long as there is something to say."""
        self.is_speaking, self.current = True, speech
        await self._wire.send("tts", state="start")
        async with asyncio.TaskGroup() as tasks:
            if not speech.is_aborted:
                self._saying = tasks.create_task(self._say_all())
        self.current = None
        await self._confirm_heard()
        self.is_speaking, self._played_at = False, 0
        await self._wire.send("tts", state="stop")

    async def _say_all(self) -> None:
        while True:
            await self._confirm_heard()
            if self._queue:
                if isinstance(line := self._queue[0], QueuedSentence):
                    await self._say_line(line)
                continue
            patience = PATIENCE_SECONDS if self.current and self.current.is_growing else 0
            # The device throws away what it has not played when it is told to stop.
            left = max(self._played_at - time.monotonic(), 0) + patience
            if not left or not await self._wait(left):
                return

    async def _say_line(self, line: QueuedSentence) -> None:
        self.current, pcm = line.speech, b""
        self._prepare_next()
        assert line.audio
        try:
            pcm = await line.audio
        except (ClawbusError, *BUS_ERRORS) as error:
            logger.warning("A device gets text without speech. %s", error)
            line.speech.is_voiceless = True
            await self._wire.alert(str(error) or tr("The speech model did not answer."))
        self._queue.popleft()
        await self._wire.send("tts", state="sentence_start", text=line.sentence.shown)
        await self._confirm_heard()
        packets = await asyncio.to_thread(Encoder(RATE, FRAME_MS).encode, pcm) if pcm else []
        for packet in packets:
            now = time.monotonic()
            self._played_at = max(self._played_at, now) + FRAME_MS / 1000
            await asyncio.sleep(max(self._played_at - now - FRAMES_AHEAD * FRAME_MS / 1000, 0))
            await self._wire.send_audio(packet, self._sent_ms)
            self._sent_ms += FRAME_MS
            self._prepare_next()

    def _prepare_next(self) -> None:
        """Starts to synthesise the next sentence, and only that, so that little is paid for that an abort drops."""
        line = next((item for item in self._queue if isinstance(item, QueuedSentence)), None)
        if line and not line.audio:
            line.audio = asyncio.create_task(self._audio_of(line))
            # A dropped line's failure is nobody's concern.
            line.audio.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _audio_of(self, line: QueuedSentence) -> bytes:
        text = line.sentence.spoken
        return await self._synthesise(text, line.speech) if text and not line.speech.is_voiceless else b""

    async def _confirm_heard(self) -> None:
        """Calls and saves the receipts that have reached the front of the queue."""
        while self._queue and not isinstance(receipt := self._queue[0], QueuedSentence):
            self._queue.popleft()
            receipt()
        await self._save_receipts()

    def _drop(self, is_dropped: Callable[[QueuedSentence], bool]) -> None:
        items, self._queue = self._queue, deque()
        for item in items:
            if not (isinstance(item, QueuedSentence) and is_dropped(item)):
                self._queue.append(item)
            elif item.audio:
                item.audio.cancel()

    async def _wait(self, seconds: float | None) -> bool:
        """Waits for a change, and returns whether one came in that time."""
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        return self._changed.is_set()
