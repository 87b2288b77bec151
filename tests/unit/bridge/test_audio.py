"""Opus, and the end of an utterance."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawbus_bridge.audio.endpointing import Endpointer
from clawbus_bridge.audio.opus import Decoder, Encoder
from tests.fakes.provider import tone

SECOND = 32_000


def silence(seconds):
    return bytes(round(seconds * 16_000) * 2)


def with_noise(pcm, level):
    samples = np.frombuffer(pcm, "<i2")
    return (samples + np.random.default_rng(1).normal(0, level, len(samples))).astype("<i2").tobytes()


def utterances(pcm, step=1920):
    endpointer = Endpointer()
    found = [endpointer.feed(pcm[start : start + step]) for start in range(0, len(pcm), step)]
    return [each for each in found if each]


@pytest.mark.parametrize(("rate", "frame_ms"), [(16_000, 60), (24_000, 60), (48_000, 20)])
def test_opus_keeps_length_pitch_and_loudness(rate, frame_ms):
    encoder, decoder = Encoder(rate, frame_ms), Decoder(16_000)
    for _ in range(2):
        packets = encoder.encode(tone(1.19, rate))
        assert len(packets) == 1200 // frame_ms
        heard = np.frombuffer(b"".join(map(decoder.decode, packets)), "<i2")
        assert len(heard) == pytest.approx(1.2 * 16_000, abs=40)
        assert np.abs(np.fft.rfft(heard[:16_000])).argmax() == 400
        assert heard.std() == pytest.approx(7071, rel=0.15)


@pytest.mark.parametrize("packet", [b"", b"\xff\xff\xff", b"\x03\x00"])
def test_a_bad_packet_is_refused_and_the_next_is_heard(packet):
    decoder = Decoder(16_000)
    with pytest.raises(ValueError, match="Opus"):
        decoder.decode(packet)
    assert len(decoder.decode(Encoder(16_000, 60).encode(tone(0.06))[0])) > 1800


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.binary(max_size=300))
def test_any_packet_gives_at_most_120_ms_or_is_refused(packet):
    try:
        assert len(Decoder(16_000).decode(packet)) <= 0.12 * SECOND
    except ValueError as error:
        assert "Opus" in str(error)


@pytest.mark.parametrize("noise", [0, 50, 1200])
@pytest.mark.parametrize("wait", [0, 2])
def test_an_utterance_outlasts_a_short_pause_and_ends_at_a_long_one(noise, wait):
    said = tone(1.5) + silence(0.4) + tone(0.5)
    pcm = with_noise(silence(wait) + said + silence(0.8), noise)
    lead_in = min(wait, 0.3)
    start = round((wait - lead_in) * SECOND)
    assert utterances(pcm) == [pcm[start : wait * SECOND + len(said) + len(silence(0.3))]]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(50, 20_000))
def test_how_the_stream_is_cut_does_not_matter(step):
    said = silence(0.3) + tone(0.4) + silence(0.3)
    assert utterances((said + silence(1)) * 2, step) == [said, said]


def test_noise_and_clicks_are_no_utterance():
    assert utterances(with_noise((silence(1) + tone(0.03)) * 5 + silence(1), 800)) == []


def test_endless_sound_is_not_hoarded():
    assert [len(each) for each in utterances((tone(0.3) + silence(0.3)) * 110)] == [60 * SECOND]
    [kept] = utterances(tone(70) + silence(1))
    assert len(kept) <= 60 * SECOND
