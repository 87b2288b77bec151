"""Converts audio files to and from mono 16-bit PCM."""

import io
import re
import wave

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

USUAL_RAW_RATE = 24_000
# Anything else that FFmpeg reads, such as a playlist, can name other files and addresses.
CONTAINERS = "wav,mp3,ogg,flac,aac,mov,matroska,aiff,amr"


def as_wav(pcm: bytes, rate: int) -> bytes:
    """Wraps samples in a WAV file."""
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(pcm[: len(pcm) // 2 * 2])
    return file.getvalue()


def seconds_of(data: bytes) -> float:
    """Measures a file's length by its packets, since a header can be wrong. Returns zero if it cannot be read."""
    import av

    try:
        with av.open(io.BytesIO(data), "r", options={"format_whitelist": CONTAINERS}) as file:
            return float(sum((each.duration or 0) * (each.time_base or 0) for each in file.demux(audio=0)))
    except (av.FFmpegError, IndexError, ValueError):
        return 0


def as_pcm(data: bytes, media_type: str, rate: int, most_seconds: int) -> bytes:
    """Decodes an audio file into samples at `rate`. Raises `ClawbusError`.

    `media_type` matters only for bare samples, which have no header.
    """
    import av

    if re.match(r"audio/(x-)?(pcm|l16|raw)\b", media_type.lower()) and not data.startswith(b"RIFF"):
        named = re.search(r"rate=(\d{4,6})", media_type)
        data = as_wav(data, int(named[1]) if named else USUAL_RAW_RATE)
    pcm, resampler = bytearray(), av.AudioResampler("s16", "mono", rate)

    def add(frame: av.AudioFrame | None) -> None:
        for each in resampler.resample(frame):
            pcm.extend(bytes(each.planes[0])[: each.samples * 2])
        if len(pcm) > most_seconds * rate * 2:
            raise ClawbusError(tr("the audio is longer than {seconds} s", seconds=most_seconds))

    try:
        with av.open(io.BytesIO(data), "r", options={"format_whitelist": CONTAINERS}) as file:
            for frame in file.decode(audio=0):
                add(frame)
        add(None)
    except (av.FFmpegError, IndexError, ValueError):
        raise ClawbusError(tr("it is not audio in a known format")) from None
    return bytes(pcm)
