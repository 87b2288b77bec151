"""Text to speech with Piper."""

import re
from pathlib import Path

from piper import PiperVoice

from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.model_files import hub_folder, require_files
from clawbus_common.text.i18n import tr
from clawbus_runner.speech.formats import as_wav

VOICE = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(\w+)")


class Piper:
    """One loaded voice."""

    def __init__(self, source: str) -> None:
        """Loads a voice. `source` is a repository or a folder, followed by `/` and the voice's name."""
        location, _, voice = source.rpartition("/")
        files = [f"{voice}.onnx", f"{voice}.onnx.json"]
        folder = Path(location)
        if not folder.is_absolute():
            if not (match := VOICE.fullmatch(voice)):
                raise ClawbusError(
                    tr(
                        "{voice} is no voice of Piper's. Name one like en_US-ljspeech-medium "
                        "in terminals.speech.voice.",
                        voice=repr(voice),
                    )
                )
            inside = match.expand(r"\2/\1/\3/\4")
            remedy = tr(
                "Set HF_ENDPOINT to a mirror, or check terminals.speech.tts and terminals.speech.voice."
            )
            folder = hub_folder(location, [f"{inside}/{name}" for name in files], remedy)
        else:
            require_files(folder, files, "terminals.speech.voice")
        self._voice = PiperVoice.load(folder / files[0])

    def run(self, data: bytes, language: str | None) -> bytes:
        """Turns UTF-8 text into a WAV file."""
        # Piper would take what stands in double brackets for phonemes, and stop at a NUL.
        text = re.sub(r"[\[\]\0]", " ", data.decode())
        pcm = b"".join(chunk.audio_int16_bytes for chunk in self._voice.synthesize(text))
        return as_wav(pcm, self._voice.config.sample_rate)
