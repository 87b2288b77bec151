import uuid
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_bridge.devices.sentences import LONGEST_SENTENCE, Sentences
from clawbus_bridge.devices.wire import FRAMINGS, NORMAL, Hangup, Wire, unwrap, wrap
from clawbus_common.access.paired_devices import MOST_WAITING, Devices
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home

MAC = "3c:84:27:c8:1a:5e"
BITS = ["word", " ", "\n", ".", "。", "！", "”", "**", "```", "3.14", "Dr.", "好", "|", "x" * 90, ",", "1."]


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("It is 3.14. Dr. Li agrees! Really?", ["It is 3.14.", "Dr. Li agrees!", "Really?"]),
        ("他说：“好。”然后走了。", ["他说：“好。”", "然后走了。"]),
        ("## Steps\r\n1. Open it\r\n- [x] Done\r\n---\r\n> so", ["Steps", "1. Open it", "Done", "so"]),
        ("**One. Two.** *Three. Four*", ["One.", "Two.", "Three.", "Four"]),
        ("**注意：**先关电源。", ["注意：先关电源。"]),
        ("See [the page](https://a.example/x?y=1) or https://www.b.example/z", ["See the page or b.example"]),
        ("| a | b |\n|---|---|\n| 1 | 2 |", ["a, b", "1, 2"]),
        ("Run:\n```sh\nls. -l\n```\nUse `my_name`, 2 * 3 😀", ["Run:", "Use my_name, 2 * 3"]),
        ("42.", ["42."]),
        ("-5 °C", ["-5 °C"]),
    ],
)
def test_what_is_read_aloud(text, spoken):
    assert [each.spoken for each in Sentences().finish(text) if each.spoken] == spoken


@given(st.lists(st.sampled_from(BITS), max_size=40), st.integers(1, 30))
def test_sentences_do_not_depend_on_how_the_text_arrives(bits, size):
    text, sentences = "".join(bits), Sentences()
    found = [
        each for start in range(0, len(text), size) for each in sentences.feed(text[start : start + size])
    ]
    assert found + sentences.finish() == Sentences().finish(text)
    assert all(len(each.spoken) <= 2 * LONGEST_SENTENCE for each in found)


@given(st.sampled_from(FRAMINGS), st.binary(max_size=1500), st.integers(0, 2**40))
def test_a_packet_survives_each_framing(framing, packet, milliseconds):
    assert unwrap(framing, wrap(framing, packet, milliseconds)) == packet


def test_a_flood_of_strangers_stays_bounded_and_pushes_out_nobody_elses_code(tmp_path):
    devices = Devices(Home(tmp_path))
    code = devices.check_in(MAC, "mine", "192.168.1.5").code
    for number in range(3 * MOST_WAITING):
        devices.check_in(MAC, f"forged {number}", "192.168.1.66")
    assert len(devices.waiting()) == MOST_WAITING
    devices.approve(code)
    assert devices.admits(MAC, devices.check_in(MAC, "mine", "192.168.1.9"))


def test_a_code_runs_out(tmp_path):
    code = Devices(Home(tmp_path)).check_in(MAC, "mine", "").code
    with pytest.raises(ClawbusError, match="No device is waiting"):
        Devices(Home(tmp_path), lambda: datetime.now(UTC) + timedelta(hours=2)).approve(code)


@pytest.mark.parametrize("client", [str(uuid.uuid5(uuid.NAMESPACE_DNS, MAC)), "client-3C8427C81A5E"])
def test_a_client_id_that_follows_from_the_mac_gets_the_token_only_once(tmp_path, client):
    devices = Devices(Home(tmp_path))
    devices.approve(devices.check_in(MAC, client, "").code)
    token = devices.check_in(MAC, client, "")
    assert devices.check_in(MAC, client, "").code
    assert devices.admits(MAC, token)


async def test_a_chinese_reason_for_hanging_up_fits_a_close_frame():
    sent = []

    async def send(message):
        sent.append(message)

    await Wire(SimpleNamespace(send=send)).hang_up(Hangup(NORMAL, "原因" * 50))
    assert sent[0]["reason"] == "原因" * 20
