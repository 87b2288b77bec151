"""Hearing and speaking, which a runner does for other services. Audio is mono 16-bit PCM, and is not stored.

A minute of it is more than one NATS message holds. So a question names an inbox of the asker's, through
which the runner fetches or hands over the audio in pieces.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from nats.aio.msg import Msg
from pydantic import BaseModel

from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.bus.rpc import Method
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Origin

HEARING_RATE = 16_000
LONGEST_RECORDING_SECONDS = 120
LONGEST_TEXT = 4096
LARGEST_PIECE = 256 * 1024
PIECE_SECONDS = 10
# A local model may have to be downloaded first.
PATIENCE_SECONDS = 200


class TranscriptionRequest(BaseModel):
    agent_id: str
    origin: Origin
    inbox: str
    size: int
    language: str | None


class Transcript(BaseModel):
    text: str


class SpeechRequest(BaseModel):
    agent_id: str
    origin: Origin
    inbox: str
    text: str
    rate: int


class Spoken(BaseModel):
    size: int


TRANSCRIBE = Method("agent-runner", "transcribe", TranscriptionRequest, Transcript)
SPEAK = Method("agent-runner", "speak", SpeechRequest, Spoken)


async def transcribe(
    log: Log, pcm16k: bytes, agent_id: str, origin: Origin, language: str | None = None
) -> str:
    """The words, or "" if there are none. `terminals.speech.language` is the default. Raises `ClawbusError`."""
    if len(pcm16k) > LONGEST_RECORDING_SECONDS * HEARING_RATE * 2:
        raise ClawbusError(f"The recording is longer than {LONGEST_RECORDING_SECONDS} s.")
    piece = _piece_size(log)
    async with _inbox(log, lambda start: pcm16k[int(start) : int(start) + piece]) as inbox:
        wanted = TranscriptionRequest(
            agent_id=agent_id, origin=origin, inbox=inbox, size=len(pcm16k), language=language
        )
        return (await TRANSCRIBE.call(log, wanted, timeout=PATIENCE_SECONDS)).text


async def speak(log: Log, text: str, agent_id: str, origin: Origin, rate: int) -> bytes:
    """Empty if the text has nothing to pronounce. Raises `ClawbusError`."""
    if len(text) > LONGEST_TEXT:
        raise ClawbusError(f"At most {LONGEST_TEXT} characters can be spoken at once.")
    pcm = bytearray()
    async with _inbox(log, pcm.extend) as inbox:
        text = text.encode(errors="ignore").decode()
        wanted = SpeechRequest(agent_id=agent_id, origin=origin, inbox=inbox, text=text, rate=rate)
        await SPEAK.call(log, wanted, timeout=PATIENCE_SECONDS)
    return bytes(pcm)


async def fetch_audio(log: Log, wanted: TranscriptionRequest) -> bytes:
    pcm = bytearray()
    while len(pcm) < wanted.size:
        pcm += await _exchange(log, wanted.inbox, b"%d" % len(pcm))
    return bytes(pcm)


async def hand_over_audio(log: Log, wanted: SpeechRequest, pcm: bytes) -> Spoken:
    piece = _piece_size(log)
    for start in range(0, len(pcm), piece):
        await _exchange(log, wanted.inbox, pcm[start : start + piece])
    return Spoken(size=len(pcm))


def _piece_size(log: Log) -> int:
    return min(LARGEST_PIECE, log.client.max_payload)


async def _exchange(log: Log, inbox: str, data: bytes) -> bytes:
    try:
        return (await log.client.request(inbox, data, PIECE_SECONDS)).data
    except BUS_ERRORS:
        raise ClawbusError("The audio was lost on its way between the services.") from None


@asynccontextmanager
async def _inbox(log: Log, answer: Callable[[bytes], bytes | None]) -> AsyncIterator[str]:
    async def respond(message: Msg) -> None:
        await message.respond(answer(message.data) or b"")

    try:
        subscription = await log.client.subscribe(log.client.new_inbox(), cb=respond)
        try:
            yield subscription.subject
        finally:
            with suppress(*BUS_ERRORS):
                await subscription.unsubscribe()
    except BUS_ERRORS as error:
        raise ClawbusError(f"The bus cannot be reached ({error}).") from None
