import pytest

from clawbus_common.events.base import Address
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import UnreadableEvent, decode


def test_an_event_from_a_later_format_is_refused_by_name():
    data = b'{"format":3,"time":"2026-01-01T00:00:00Z","origin":{"cause":"m"},"event":%s}'
    with pytest.raises(UnreadableEvent, match="format 2"):
        decode(
            data
            % ReplyReady(id="r1", to=Address(channel="test", chat="chat"), in_reply_to=(), text="x")
            .model_dump_json()
            .encode(),
            "event 7",
        )
