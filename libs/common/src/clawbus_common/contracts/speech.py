"""Hearing and speaking, which a runner does for other services. Audio is mono 16-bit PCM, and is not stored.

A minute of it is more than one NATS message holds. So a question names an inbox of the asker's, through
which the runner fetches or hands over the audio in pieces.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from clawbus_common.bus import transfers
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.bus.rpc import Method
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Origin
from clawbus_common.text.i18n import tr

HEARING_RATE = 16_000
LONGEST_RECORDING_SECONDS = 120
LONGEST_TEXT = 4096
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
    """Returns the words, or "" for none. `terminals.speech.language` is the default. Raises `ClawbusError`."""
    if len(pcm16k) > LONGEST_RECORDING_SECONDS * HEARING_RATE * 2:
        raise ClawbusError(tr("The recording is longer than {seconds} s.", seconds=LONGEST_RECORDING_SECONDS))
    with _reaching_the_bus():
        async with transfers.offering(log.client, pcm16k) as inbox:
            request = TranscriptionRequest(
                agent_id=agent_id, origin=origin, inbox=inbox, size=len(pcm16k), language=language
            )
            return (await TRANSCRIBE.call(log, request, timeout=PATIENCE_SECONDS)).text


async def speak(log: Log, text: str, agent_id: str, origin: Origin, rate: int) -> bytes:
    """Returns the text as audio, which is empty if there is nothing to pronounce. Raises `ClawbusError`."""
    if len(text) > LONGEST_TEXT:
        raise ClawbusError(tr("At most {limit} characters can be spoken at once.", limit=LONGEST_TEXT))
    pcm, text = bytearray(), text.encode(errors="ignore").decode()
    with _reaching_the_bus():
        async with transfers.collecting(log.client, pcm) as inbox:
            request = SpeechRequest(agent_id=agent_id, origin=origin, inbox=inbox, text=text, rate=rate)
            await SPEAK.call(log, request, timeout=PATIENCE_SECONDS)
    return bytes(pcm)


async def fetch_audio(log: Log, request: TranscriptionRequest) -> bytes:
    """Gets the recording from the asker, for the runner that serves `TRANSCRIBE`."""
    with _moving_audio():
        return await transfers.fetch(log.client, request.inbox, request.size)


async def hand_over_audio(log: Log, request: SpeechRequest, pcm: bytes) -> Spoken:
    """Sends the audio to the asker, for the runner that serves `SPEAK`."""
    with _moving_audio():
        await transfers.send(log.client, request.inbox, pcm)
    return Spoken(size=len(pcm))


@contextmanager
def _reaching_the_bus() -> Iterator[None]:
    try:
        yield
    except BUS_ERRORS as error:
        raise ClawbusError(tr("The bus cannot be reached ({cause}).", cause=error)) from None


@contextmanager
def _moving_audio() -> Iterator[None]:
    try:
        yield
    except BUS_ERRORS:
        raise ClawbusError(tr("The audio was lost on its way between the services.")) from None
