"""Bare Opus packets, to and from mono 16-bit PCM. An object serves one stream, in order."""


class Decoder:
    """Decodes Opus to PCM at `rate`."""

    def __init__(self, rate: int) -> None:
        import av

        self._codec = av.CodecContext.create("libopus", "r")
        self._codec.layout = "mono"
        self._resampler = av.AudioResampler("s16", "mono", rate)

    def decode(self, packet: bytes) -> bytes:
        """Returns a packet's audio. Raises `ValueError` for a bad packet, and can go on after it."""
        import av

        # FFmpeg would take it for the end of the stream.
        if not packet:
            raise ValueError("the Opus packet is empty")
        try:
            frames = self._codec.decode(av.Packet(packet))
        except av.FFmpegError:
            raise ValueError("it is not an Opus packet") from None
        resampled = [each for frame in frames for each in self._resampler.resample(frame)]
        return b"".join(bytes(frame.planes[0])[: frame.samples * 2] for frame in resampled)


class Encoder:
    """Encodes PCM at `rate` to Opus."""

    def __init__(self, rate: int, frame_ms: int) -> None:
        import av

        self._codec = av.CodecContext.create("libopus", "w")
        self._codec.sample_rate, self._codec.layout, self._codec.format = rate, "mono", "s16"
        self._codec.bit_rate = 32_000
        # Above this level of effort, a sentence takes several times as long and sounds much the same.
        self._codec.options = {"frame_duration": str(frame_ms), "compression_level": "3"}
        self._codec.open()
        self._samples = rate * frame_ms // 1000
        self._position = 0

    def encode(self, pcm: bytes) -> list[bytes]:
        """Returns one packet for each frame. The last is filled up with silence."""
        import av

        size = self._samples * 2
        packets: list[bytes] = []
        for start in range(0, len(pcm), size):
            frame = av.AudioFrame("s16", "mono", self._samples)
            frame.planes[0].update(pcm[start : start + size].ljust(size, b"\0"))
            frame.sample_rate, frame.pts = self._codec.sample_rate, self._position
            self._position += self._samples
            packets += map(bytes, self._codec.encode(frame))
        return packets
