"""Real audio through real models: Piper speaks, and Whisper hears it."""

import asyncio
import io
import re

import av
import numpy as np
import psutil
import pytest

from clawbus_bridge.audio.endpointing import Endpointer
from clawbus_bridge.audio.opus import Decoder, Encoder
from clawbus_common.contracts.speech import speak, transcribe
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import OWNER, Origin
from clawbus_runner.speech import local
from tests.fakes.provider import API_KEY, tone
from tests.fakes.telegram_files import voice
from tests.support.harness import free_port, until

PAIR = {"stt": "local/openai/whisper-tiny", "tts": "local/rhasspy/piper-voices"}
SENTENCE = "Please write a report about the weather."
ORIGIN = Origin(cause="speech", audience=OWNER)


def words(text):
    return set(re.findall(r"\w+", text.lower()))


def children(gateway):
    family = psutil.Process(gateway.gateway.pid).children()
    return [
        child for child in family if child.status() != "zombie" and "speech.child" in str(child.cmdline())
    ]


@pytest.fixture
async def log(gateway):
    gateway.configure(terminals={"speech": PAIR})
    async with gateway.log() as log:
        yield log


async def test_whisper_hears_what_piper_says_over_opus_in_a_noisy_room(gateway, log):
    said, nothing = await asyncio.gather(
        speak(log, SENTENCE, "main", ORIGIN, 16_000), transcribe(log, tone(1), "main", ORIGIN)
    )
    assert nothing == ""

    samples = np.frombuffer(bytes(32_000) + said + bytes(32_000), "<i2") / 2
    room = (samples + np.random.default_rng(1).normal(0, 150, len(samples))).astype("<i2").tobytes()
    decoder, endpointer = Decoder(16_000), Endpointer()
    heard = [endpointer.feed(decoder.decode(packet)) for packet in Encoder(16_000, 60).encode(room)]
    [utterance] = filter(None, heard)
    assert words(await transcribe(log, utterance, "main", ORIGIN)) >= {"report", "weather"}
    assert [API_KEY in str(child.environ()) for child in children(gateway)] == [False, False]


async def test_a_telegram_voice_note_is_heard_and_a_damaged_one_is_named(channel, bot):
    channel.configure(config={"terminals": {"speech": PAIR}})
    async with channel.clawbus.log() as log:
        said = np.frombuffer(await speak(log, SENTENCE, "main", ORIGIN, 48_000), "<i2")
    note = io.BytesIO()
    with av.open(note, "w", "ogg") as writer:
        stream = writer.add_stream("libopus", 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(said[None], "s16", "mono")
        frame.sample_rate = 48_000
        writer.mux([*stream.encode(frame), *stream.encode(None)])

    bot.say(42, None, **voice(bot, b"OggS and nothing else"))
    assert "not audio" in (await bot.texts(42, 1))[0]
    bot.say(42, None, **voice(bot, note.getvalue()))
    await bot.texts(42, 2)
    assert words(channel.provider.requests[-1].text) >= {"report", "weather"}


async def test_a_model_that_was_killed_starts_again(gateway, log):
    await speak(log, "One.", "main", ORIGIN, 16_000)
    [child] = [each for each in children(gateway) if "tts" in each.cmdline()]
    child.kill()
    await until(lambda: not child.is_running())
    assert len(await speak(log, "Two.", "main", ORIGIN, 16_000)) > 6000


@pytest.mark.parametrize(
    ("speech", "cause"),
    [
        ({"voice": "alloy"}, "no voice of Piper's"),
        ({"tts": "local//no/such/voice.onnx"}, "/no/such has no voice.onnx"),
    ],
)
async def test_a_wrong_voice_is_named(gateway, log, speech, cause):
    gateway.configure(terminals={"speech": PAIR | speech})
    with pytest.raises(ClawbusError, match=cause):
        await speak(log, "Hello.", "main", ORIGIN, 16_000)


async def test_a_hub_that_is_not_there_is_named(tmp_path):
    environment = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    child = local.SpeechProcess("tts", "rhasspy/piper-voices/en_US-ljspeech-medium", environment)
    with pytest.raises(local.LocalSpeechError, match=r"Cannot download it from http://127.*HF_ENDPOINT"):
        await child.run(b"Hello.", None)
    await child.aclose()
