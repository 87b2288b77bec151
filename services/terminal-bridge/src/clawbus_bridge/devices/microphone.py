"""Turns a device's audio into utterances, in the mode in which it listens."""

from clawbus_bridge.audio.endpointing import Endpointer
from clawbus_bridge.audio.opus import Decoder
from clawbus_bridge.devices.wire import MALFORMED, TOO_LARGE, Hangup
from clawbus_common.contracts.speech import HEARING_RATE
from clawbus_common.text.i18n import tr

BYTES_A_SECOND = HEARING_RATE * 2
LONGEST_UTTERANCE_SECONDS = 60
MODES = ("auto", "manual", "realtime")


class Microphone:
    """Decodes a device's audio and collects it. In manual mode the device ends an utterance; else a pause does."""

    def __init__(self) -> None:
        self.mode: str | None = None
        """Unset while it is closed. The sound of the wake word comes before it opens."""
        self._decoder: Decoder | None = None
        self._endpointer: Endpointer | None = None
        self._recording = bytearray()

    def start(self, mode: str) -> None:
        if mode not in MODES:
            raise Hangup(
                MALFORMED, tr("The mode of listening must be one of {choices}.", choices=", ".join(MODES))
            )
        self.mode = mode
        self.forget()

    def forget(self) -> None:
        """Drops the audio that has been collected."""
        self._endpointer, self._recording = None, bytearray()

    def decode(self, packet: bytes) -> bytes:
        self._decoder = self._decoder or Decoder(HEARING_RATE)
        try:
            # An empty packet is how Opus marks a gap.
            return self._decoder.decode(packet) if packet else b""
        except ValueError:
            raise Hangup(MALFORMED, tr("A binary frame is not an Opus packet.")) from None

    def feed(self, pcm: bytes) -> bytes | None:
        """Takes audio, and returns an utterance if that has ended one."""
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
        """Closes the microphone, and returns the utterance that was under way."""
        utterance = bytes(self._recording) if self.mode == "manual" else self.feed(bytes(BYTES_A_SECOND))
        self.mode = None
        self.forget()
        return utterance


def _check_length(size: int) -> None:
    if size >= LONGEST_UTTERANCE_SECONDS * BYTES_A_SECOND:
        raise Hangup(
            TOO_LARGE, tr("An utterance must be shorter than {seconds} s.", seconds=LONGEST_UTTERANCE_SECONDS)
        )
