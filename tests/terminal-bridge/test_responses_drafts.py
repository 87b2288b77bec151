from hypothesis import given
from hypothesis import strategies as st

from clawbus_bridge.openai_api.drafts import Drafts
from clawbus_common.events.base import Address
from clawbus_common.progress import Progress
from clawbus_common.redaction import Redactor

SECRET = "s3cr3t-key"
STEP = Progress(to=Address(channel="http", chat="c"), cause="m", kind="step")
PIECES = st.lists(st.sampled_from(["a", "b ", "好。", "s3c", "r3t", "-key", SECRET]), min_size=1, max_size=8)


def stream(steps, seconds_a_piece, pause=0):
    redactor, now, sent = Redactor([SECRET]), 0, []
    drafts = Drafts(redactor)
    for pieces in steps:
        drafts.hear(STEP, now)
        for piece in pieces:
            drafts.hear(STEP.model_copy(update={"kind": "text", "text": piece}), now)
            sent += drafts.due(now := now + seconds_a_piece)
        sent += drafts.due(now := now + pause)
    answer = redactor.text("".join(steps[-1]))
    text = "".join(sent + drafts.finish(answer))
    assert text == drafts.sent
    return text, answer


@given(st.lists(PIECES, min_size=1, max_size=4), st.sampled_from([0, 0.05, 0.3, 2]))
def test_a_stream_ends_in_the_whole_answer_and_holds_no_secret(steps, seconds_a_piece):
    text, answer = stream(steps, seconds_a_piece)
    assert SECRET not in text
    assert text == answer or text.endswith(f"\n\n{answer}")
    if len(steps) == 1 or seconds_a_piece <= 0.05:
        assert text == answer


def test_a_preamble_is_held_while_a_long_tool_call_is_written():
    assert stream([["我来写", "报告："], ["Done"]], 0.1, pause=60)[0] == "Done"
