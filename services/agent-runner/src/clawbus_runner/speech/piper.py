"""Speaks with a voice of Piper's."""

import re
from pathlib import Path

from piper import PiperVoice

from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.model_files import hub_folder
from clawbus_runner.speech.formats import as_wav

VOICE = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(\w+)")


class Piper:
    def __init__(self, source: str) -> None:
        """`source` is a repository or a folder, followed by `/` and the voice."""
        place, _, voice = source.rpartition("/")
        files = [f"{voice}.onnx", f"{voice}.onnx.json"]
        folder = Path(place)
        if not folder.is_absolute():
            if not (match := VOICE.fullmatch(voice)):
                raise ClawbusError(
                    f"{voice!r} is no voice of Piper's. Name one like en_US-ljspeech-medium in terminals.speech.voice."
                )
            inside = match.expand(r"\2/\1/\3/\4")
            fix = "check terminals.speech.tts and terminals.speech.voice"
            folder = hub_folder(place, [f"{inside}/{name}" for name in files], fix)
        elif missing := [name for name in files if not (folder / name).is_file()]:
            raise ClawbusError(f"{place} has no {', '.join(missing)}. Check terminals.speech.voice.")
        self._voice = PiperVoice.load(folder / files[0])

    def run(self, data: bytes, language: str | None) -> bytes:
        """From text to a WAV file."""
        # Piper would take what stands in double brackets for phonemes, and stop at a NUL.
        text = re.sub(r"[\[\]\0]", " ", data.decode())
        pcm = b"".join(chunk.audio_int16_bytes for chunk in self._voice.synthesize(text))
        return as_wav(pcm, self._voice.config.sample_rate)
