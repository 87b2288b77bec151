"""What a heartbeat sends of an answer that has remarks before its marker of silence."""

import pytest

from clawbus_common.events.base import Address
from clawbus_common.events.channel import ReplyReady
from clawbus_router.schedules.runs import text_to_send


@pytest.mark.parametrize(
    ("remark", "last", "sent"),
    [
        ("The disk is full.", "NO_REPLY", "The disk is full."),
        ("The disk is full.", "I have noted it.", "The disk is full.\n\nI have noted it."),
        ("Nothing is urgent.", "HEARTBEAT_OK All is well.", ""),
        ("A long report. " * 30, "HEARTBEAT_OK", "A long report. " * 30),
    ],
)
def test_a_heartbeats_marker_is_judged_in_its_own_step(remark, last, sent):
    to = Address(channel="run", chat="c")
    reply = ReplyReady(id="r", to=to, in_reply_to=(), text=f"{remark}\n\n{last}", remarks=(remark,))
    assert text_to_send(reply, 300) == sent
