import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.text.silence import safe_to_show, worth_saying

SILENCES = [
    "NO_REPLY",
    "NO_REPLY.",
    "NO_REPLY。",
    "**NO_REPLY**",
    "_NO_REPLY_",
    "`NO_REPLY`",
    '"NO_REPLY"',
    "「NO_REPLY」",
    "[NO_REPLY]",
    "```\nNO_REPLY\n```",
    " no_reply\n",
    "NO_REPLY\nNO_REPLY",
    "ANNOUNCE_SKIP",
    "**HEARTBEAT_OK**!",
]


@pytest.mark.parametrize(
    "text",
    [
        *SILENCES,
        r"NO\_REPLY",
        '{"action": "NO_REPLY"}',
        " \n",
        "NO_REPLY 🤫",
        "✅ HEARTBEAT_OK",
        "NO_REPLY\u200b",
        "\u200bNO_REPLY",
        "Reply: NO_REPLY",
        r"**HEARTBEAT\_OK**",
        '```json\n{"action":"NO_REPLY"}\n```',
    ],
)
def test_a_marker_is_silence_however_it_is_decorated(text):
    assert worth_saying(text) == ""
    assert {safe_to_show(text[:size]) for size in range(len(text) + 1)} == {""}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Done.\n\nNO_REPLY", "Done."),
        ("[[reply_to_current]] Done.", "Done."),
        ("Done. **NO_REPLY**", "Done."),
        ("Done.\n`NO_REPLY`", "Done."),
        ("已保存。NO_REPLY。", "已保存。"),
        ("HEARTBEAT_OK - The disk is full.", "The disk is full."),
        ("NO_REPLY\n- milk\n- eggs", "- milk\n- eggs"),
    ],
)
def test_words_beside_a_marker_are_said_without_it(text, said):
    assert worth_saying(text) == said


@pytest.mark.parametrize(
    "text",
    [
        "No reply.",
        "To keep a job quiet, have it answer NO_REPLY.",
        "没事时请回复 NO_REPLY。",
        "...",
        "NO_REPLY is how I keep quiet.",
        "To keep quiet, I answer `NO_REPLY`.",
        "I answer NO_REPLY when there is nothing to say.",
        "NO_REPLY@example.org sent it.",
        "The column is no_reply",
        "MODE=NO_REPLY",
        "    indented\n",
    ],
)
def test_a_marker_that_is_only_mentioned_stays(text):
    assert worth_saying(text) == text


def test_a_marker_covers_a_few_words_where_that_is_allowed():
    assert worth_saying("HEARTBEAT_OK All is well.", 12) == ""
    assert worth_saying("HEARTBEAT_OK All is well.", 11) == "All is well."
    assert worth_saying("All is well.", 300) == "All is well."


@given(
    st.sampled_from(["", "[[reply_to_current]] ", "Done.\n", "好的。", "**Saved** it. "]),
    st.sampled_from(SILENCES[:5]) | st.just("HEARTBEAT_OK") | st.just("Nobody knows."),
    st.integers(0, 40),
)
def test_a_draft_shows_only_what_the_answer_will_begin_with(words, ending, size):
    answer = words + ending
    assert worth_saying(answer).startswith(safe_to_show(answer[:size]))


def test_a_draft_is_shown_as_soon_as_it_cannot_be_a_marker():
    assert [safe_to_show(text) for text in ("No", "No p", "It is 7", "好")] == ["", "No p", "It is 7", "好"]
    for text in ("The", "Reply to", '{"action": "go', "✅ Done"):
        assert safe_to_show(text) == text
