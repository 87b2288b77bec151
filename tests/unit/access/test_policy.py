import pytest

from clawbus_common.access.policy import judge
from clawbus_common.config.schema import Config
from tests.unit.access.messages import said

GROUP = "-100"


@pytest.mark.parametrize(
    ("telegram", "sections", "text", "verdict"),
    [
        ({}, {}, "claw?", "overheard"),
        ({}, {"messages": {"groupChat": {"mentionPatterns": [r"\bclaw\b"]}}}, "请Claw看看", "allowed"),
        ({"mentionPatterns": [r"\bclaw\b"]}, {}, "clawback", "overheard"),
        ({"mentionPatterns": [r"^小\w"]}, {}, "小爪在吗", "allowed"),
        ({"groups": {GROUP: {"topics": {"31": {"mentionPatterns": ["爪"]}}}}}, {}, "爪", "allowed"),
        ({"groups": {GROUP: {"topics": {"32": {"mentionPatterns": ["爪"]}}}}}, {}, "爪", "overheard"),
        ({}, {"agents": {"list": [{"id": "a", "groupChat": {"mentionPatterns": ["x"]}}]}}, "x", "allowed"),
        ({"requireMention": False}, {}, "anything", "allowed"),
        ({"requireMention": False}, {}, "/status@other_bot", "ignored"),
        ({"groups": {GROUP: {"topics": {"31": {"enabled": False}}}}}, {}, "anything", "ignored"),
    ],
)
def test_a_pattern_counts_as_a_mention(telegram, sections, text, verdict):
    bot = {"botToken": "1:a", "allowFrom": [42], "groups": {GROUP: {}}} | telegram
    config = Config.model_validate({"channels": {"telegram": bot}, **sections})
    assert judge(config, said("42", text, chat=GROUP, thread="31")) == verdict
