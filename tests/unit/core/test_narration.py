import pytest

from clawbus_runner.core.replies.narration import is_narration


@pytest.mark.parametrize(
    "text", ["I'll check the logs.", "Sure! Let me look at a.txt:", "好的，我先看一下日志。", "Checking…"]
)
def test_narration_is_recognised(text):
    assert is_narration(text)


@pytest.mark.parametrize(
    "text",
    [
        "It is 42.",
        "I'll be brief: no.",
        "Beijing is cold. I'll save that.",
        "答案是七。",
        "我建议你先看医生。",
        "我认为问题在于内存泄漏。",
        "我没找着你的护照。",
        "Taking both is dangerous. I'll save this.",
        "Looking at the logs, the disk is full.",
        "I will not do that.",
        "I'll try Postgres because it is faster.",
        "我查到了，明天下雨。",
        "I'll meet you at the gate.",
        "Let me note that it is closed.",
        "Nothing is left.",
        "I'll get the 9:30 train.",
        "Day 1: West Lake.\nDay 2: Lingyin Temple.",
        "7",
    ],
)
def test_anything_else_is_substance(text):
    assert not is_narration(text)
