from hypothesis import given
from hypothesis import strategies as st

from clawbus_bridge.openai_api.drafts import DraftStream
from clawbus_common.bus.progress import Progress
from clawbus_common.events.base import Address
from clawbus_common.events.channel import ReplyReady
from clawbus_common.text.redaction import Redactor

SECRET = "s3cr3t-key"
STEP = Progress(to=Address(channel="http", chat="c"), cause="m", kind="step")
PIECES = st.lists(st.sampled_from(["a", "b ", "好。", "s3c", "r3t", "-key", SECRET]), min_size=1, max_size=8)


def reply(text, *remarks):
    return ReplyReady(id="r", to=STEP.to, in_reply_to=("m",), text=text, remarks=remarks)


def stream(steps, seconds_a_piece):
    redactor, now, sent = Redactor([SECRET]), 0, []
    drafts = DraftStream(redactor)
    for pieces in steps:
        drafts.hear(STEP, now)
        for piece in pieces:
            drafts.hear(STEP.model_copy(update={"kind": "text", "text": piece}), now)
            sent += drafts.due(now := now + seconds_a_piece)
    answer = redactor.text("".join(steps[-1]))
    text = "".join(sent + drafts.finish(reply(answer)))
    assert text == drafts.sent
    return text, answer


@given(st.lists(PIECES, min_size=1, max_size=4), st.sampled_from([0, 0.05, 0.3, 2]))
def test_a_stream_ends_in_the_whole_answer_and_holds_no_secret(steps, seconds_a_piece):
    text, answer = stream(steps, seconds_a_piece)
    assert SECRET not in text
    assert text == answer or text.endswith(f"\n\n{answer}")
    if len(steps) == 1 or seconds_a_piece <= 0.05:
        assert text == answer


@given(st.integers(0, 4), st.booleans())
def test_a_remark_is_streamed_once_however_much_of_its_progress_was_heard(heard, in_time):
    drafts = DraftStream(Redactor([]))
    news = [("step", ""), ("text", "The "), ("text", "plan."), ("remark", "The plan.")]
    for kind, text in news[:heard]:
        drafts.hear(STEP.model_copy(update={"kind": kind, "text": text}), 0)
        drafts.due(0 if in_time else 60)
    drafts.finish(reply("The plan.\n\nSaved.", "The plan."))
    assert drafts.sent == "The plan.\n\nSaved."
