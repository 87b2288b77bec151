"""Finds where an utterance ends in a microphone's stream of mono 16-bit PCM at 16 kHz.

Loudness is judged in hindsight, against the quiet part of the last moments. So the room's noise need not be
known beforehand, and speech may begin with the first sample.
"""

FRAME_MS = 20
FRAME_BYTES = 16 * FRAME_MS * 2
# Lengths are in frames.
CLOSING_PAUSE = 700 // FRAME_MS
MARGIN = 300 // FRAME_MS
SHORTEST_SOUND = 80 // FRAME_MS
SHORTEST_UTTERANCE = 120 // FRAME_MS
LONGEST_UTTERANCE = 60_000 // FRAME_MS
QUIETEST_SPEECH = 150
"""The root mean square of the samples: about -47 dBFS."""
ABOVE_NOISE = 2.5


class Endpointer:
    """Listens to one stream, and cuts utterances out of it."""

    def __init__(self) -> None:
        import numpy as np

        self._pcm = bytearray()
        self._levels = np.empty(0)
        """One for each frame of `_pcm` that has been looked at."""

    def feed(self, pcm16k: bytes) -> bytes | None:
        """Takes audio, and returns the utterance once a pause has ended it or it has lasted a minute."""
        import numpy as np

        self._pcm += pcm16k
        while len(self._pcm) >= (end := (len(self._levels) + 1) * FRAME_BYTES):
            level = np.frombuffer(self._pcm[end - FRAME_BYTES : end], "<i2").std()
            self._levels = np.append(self._levels, level)
            if span := self._finished_span():
                utterance = bytes(self._pcm[span[0] * FRAME_BYTES : span[1] * FRAME_BYTES])
                self._drop(len(self._levels))
                return utterance
            if len(self._levels) >= LONGEST_UTTERANCE:
                self._drop(1)
        return None

    def _finished_span(self) -> tuple[int, int] | None:
        import numpy as np

        count = len(self._levels)
        if count <= CLOSING_PAUSE:
            return None
        noise = np.sort(self._levels[-CLOSING_PAUSE:])[CLOSING_PAUSE // 4]
        loud = self._levels > max(QUIETEST_SPEECH, noise * ABOVE_NOISE)
        # A click is loud too, but not for several frames on end.
        sounds = np.flatnonzero(np.convolve(loud, np.ones(SHORTEST_SOUND), "valid") == SHORTEST_SOUND)
        if len(sounds) <= SHORTEST_UTTERANCE - SHORTEST_SOUND:
            return None
        start, end = max(int(sounds[0]) - MARGIN, 0), int(sounds[-1]) + SHORTEST_SOUND
        if count - end >= CLOSING_PAUSE:
            return start, end + MARGIN
        return (start, count) if count - start >= LONGEST_UTTERANCE else None

    def _drop(self, frames: int) -> None:
        del self._pcm[: frames * FRAME_BYTES]
        self._levels = self._levels[frames:]
