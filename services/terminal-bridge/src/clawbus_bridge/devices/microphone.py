"""Turns a device's audio into utterances, in the mode in which it listens."""

from clawbus_bridge.audio.endpointing import Endpointer
from clawbus_bridge.audio.opus import Decoder
from clawbus_bridge.devices.wire import MALFORMED, TOO_LARGE, Hangup
from clawbus_common.contracts.speech import HEARING_RATE

BYTES_A_SECOND = HEARING_RATE * 2
LONGEST_UTTERANCE_SECONDS = 60
MODES = ("auto", "manual", "realtime")


class Microphone:
    def __init__(self) -> None:
        self.mode: str | None = None
        """Unset while it is closed. The sound of the wake word comes before it opens."""
        self._decoder: Decoder | None = None
        self._endpointer: Endpointer | None = None
        self._recording = bytearray()

    def start(self, mode: str) -> None:
        if mode not in MODES:
            raise Hangup(MALFORMED, f"The mode of listening must be one of {', '.join(MODES)}.")
        self.mode = mode
        self.forget()

    def forget(self) -> None:
        self._endpointer, self._recording = None, bytearray()

    def decode(self, packet: bytes) -> bytes:
        self._decoder = self._decoder or Decoder(HEARING_RATE)
        try:
            # An empty packet is how Opus marks a gap.
            return self._decoder.decode(packet) if packet else b""
        except ValueError:
            raise Hangup(MALFORMED, "A binary frame is not an Opus packet.") from None

    def feed(self, pcm: bytes) -> bytes | None:
        if self.mode == "manual":
            self._recording += pcm
            _check_length(len(self._recording))
        elif self.mode:
            self._endpointer = self._endpointer or Endpointer()
            if utterance := self._endpointer.feed(pcm):
                _check_length(len(utterance))
                return utterance
        return None

    def stop(self) -> bytes | None:
        utterance = bytes(self._recording) if self.mode == "manual" else self.feed(bytes(BYTES_A_SECOND))
        self.mode = None
        self.forget()
        return utterance


def _check_length(size: int) -> None:
    if size >= LONGEST_UTTERANCE_SECONDS * BYTES_A_SECOND:
        raise Hangup(TOO_LARGE, f"An utterance must be shorter than {LONGEST_UTTERANCE_SECONDS} s.")
