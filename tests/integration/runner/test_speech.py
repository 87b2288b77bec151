"""Hearing and speaking through a provider, as another service asks for them."""

import io
import random

import av
import numpy as np
import pytest

from clawbus_common.contracts.speech import speak, transcribe
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import OWNER, Origin
from tests.fakes.provider import Failure, tone, wav
from tests.support.harness import until

PAIR = {"stt": "fake/whisper-1", "tts": "fake/tts-1"}


@pytest.fixture
def origin(user):
    return Origin(cause=user, audience=OWNER)


@pytest.fixture
async def log(gateway):
    gateway.configure(terminals={"speech": PAIR})
    async with gateway.log() as log:
        yield log


def encoded(container, codec):
    file = io.BytesIO()
    with av.open(file, "w", container) as writer:
        stream = writer.add_stream(codec, 48_000, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.frombuffer(tone(1, 48_000), "<i2")[None], "s16", "mono")
        frame.sample_rate = 48_000
        writer.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


async def test_a_minute_travels_whole_both_ways_and_is_paid_for_but_not_stored(gateway, log, origin):
    pcm, uploads = random.Random(1).randbytes(60 * 32_000), []
    gateway.provider.transcriber = lambda data: uploads.append(data) or " 你好 "
    gateway.provider.speaker = lambda text: wav(pcm, 16_000)

    assert await transcribe(log, pcm, "main", origin) == "你好"
    assert uploads == [wav(pcm, 16_000)]
    assert await speak(log, "x" * 100, "main", origin, 16_000) == pcm
    assert gateway.provider.spoken == [("tts-1", "alloy", "x" * 100)]

    async def charges():
        settled = [event.charge for event in await gateway.events("money.settled")]
        found = {each.purpose: each.usd for each in settled if each.cause == origin.cause}
        return len(found) == 2 and found

    assert await until(charges) == pytest.approx({"transcription": 0.006, "speech": 0.0015})
    assert {record.subject.partition(".")[0] for record in await gateway.records()} == {"control"}


@pytest.mark.parametrize(
    "answer",
    [
        lambda: (encoded("mp3", "mp3"), "audio/mpeg"),
        lambda: (encoded("ogg", "libopus"), "application/octet-stream"),
        lambda: (encoded("flac", "flac"), "audio/wav"),
        lambda: (encoded("adts", "aac"), "audio/aac"),
        lambda: (tone(1, 24_000), "audio/pcm"),
        lambda: (tone(1, 8000), "audio/L16;rate=8000"),
        # A WAV file that is streamed does not know its length.
        lambda: (wav(b"", 44_000)[:40] + b"\xff" * 4 + tone(1, 44_000), "audio/wav"),
    ],
)
async def test_any_format_comes_back_at_the_rate_asked_for(gateway, log, origin, answer):
    gateway.provider.speaker = lambda text: answer()
    samples = np.frombuffer(await speak(log, "Hello.", "main", origin, 24_000), "<i2")
    assert len(samples) == pytest.approx(24_000, rel=0.06)
    assert np.abs(np.fft.rfft(samples, 24_000)).argmax() == 400


async def test_voice_language_and_headers_reach_the_provider(gateway, log, origin):
    gateway.configure(
        terminals={"speech": PAIR | {"voice": "nova", "language": "zh-CN"}},
        models={"providers": {"fake": {"headers": {"X-Team": "home"}}}},
    )
    gateway.provider.transcriber = lambda data: "words"
    for language in (None, "en-US"):
        await transcribe(log, tone(1), "main", origin, language)
    await speak(log, "好的。", "main", origin, 16_000)
    assert [headers.get("X-Team") for headers in gateway.provider.audio_headers] == ["home"] * 3
    assert gateway.provider.languages == ["zh", "en"]
    assert gateway.provider.spoken == [("tts-1", "nova", "好的。")]


async def test_nothing_to_hear_or_say_costs_no_call(gateway, log, origin):
    assert await transcribe(log, tone(0.05), "main", origin) == ""
    assert await speak(log, " … 🎉", "main", origin, 16_000) == b""
    assert gateway.provider.spoken == gateway.provider.transcribed == []


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Failure(500), "fake/tts-1 failed"),
        (Failure(400, '{"error": {"message": "Invalid voice"}}'), "terminals.speech.voice"),
        ((b"<html>Sign in</html>", "text/html"), "not audio"),
        ((b"", "audio/wav"), "not audio"),
    ],
)
async def test_a_failure_names_its_cause(gateway, log, origin, answer, cause):
    gateway.provider.speaker = lambda text: answer
    with pytest.raises(ClawbusError, match=cause):
        await speak(log, "Hello.", "main", origin, 16_000)
    assert len(gateway.provider.spoken) == 1


async def test_limits_budgets_and_missing_models_stop_the_call(gateway, log, origin):
    gateway.configure(terminals={"speech": {"tts": PAIR["tts"]}}, budget={"perTurnUsd": 0.01})
    with pytest.raises(ClawbusError, match="perTurnUsd"):
        await speak(log, "word " * 800, "main", origin, 16_000)
    with pytest.raises(ClawbusError, match="4096"):
        await speak(log, "word " * 900, "main", origin, 16_000)
    with pytest.raises(ClawbusError, match="120 s"):
        await transcribe(log, tone(121), "main", origin)
    with pytest.raises(ClawbusError, match=r"terminals\.speech\.stt"):
        await transcribe(log, tone(1), "main", origin)
    assert gateway.provider.spoken == []


async def test_speech_by_the_second_starts_only_if_the_budget_covers_all_of_it(gateway, log, origin):
    gateway.configure(terminals={"speech": {"tts": "fake/gpt-4o-mini-tts"}}, budget={"perTurnUsd": 0.02})
    with pytest.raises(ClawbusError, match="perTurnUsd"):
        await speak(log, "word " * 400, "main", origin, 16_000)
    assert await speak(log, "word", "main", origin, 16_000)
    assert len(gateway.provider.spoken) == 1
