"""What a scheduled turn sends of the text that its model wrote beside tool calls."""

import pytest

from clawbus_common.events.base import Address
from clawbus_common.events.channel import ReplyReady
from clawbus_router.schedules.runs import text_to_send
from tests.fakes.provider import Reply

LOOKING = Reply("No news in the first feed.", calls=[("read", {"path": "AGENTS.md"})])
SAVING = Reply("The comet is back.", calls=[("write", {"path": "news.md", "content": "x"})])
SENDING = Reply("It has gone.", calls=[("message", {"message": "It has gone."})])


async def test_silence_takes_back_working_notes_and_not_a_report(channel, clock):
    await channel.exchange(42, "hello")
    await clock.add("list the news", every="1h", session="isolated")
    channel.provider.play(LOOKING, "NO_REPLY", LOOKING, SAVING, "**NO_REPLY**", SENDING, "NO_REPLY")
    for _ in range(3):
        await clock.advance(hours=1)
    sent = await channel.exchange(42, "bye")
    assert sent == ["echo: hello", "The comet is back.", "It has gone.", "echo: bye"]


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
