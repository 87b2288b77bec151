import json

import pytest

from clawbus_runner.local.chat_template import ChatTemplate
from clawbus_runner.local.errors import LocalModelError, RequestRefusedError
from clawbus_runner.local.request import ChatMessage, ChatTool, Function

TOOLS = [ChatTool(function=Function(name="read", description="读文件"))]


def conversation(arguments='{"path": "笔记.md"}'):
    call = {"id": "1", "function": {"name": "read", "arguments": arguments}}
    return [
        ChatMessage(role="system", content="Be brief."),
        ChatMessage(role="user", content=[{"type": "text", "text": "Notes?"}]),
        ChatMessage(role="assistant", content=None, tool_calls=[call]),
        ChatMessage(role="tool", tool_call_id="1", content="milk"),
    ]


@pytest.fixture
def template(tmp_path):
    def load(source):
        settings = {"chat_template": source, "bos_token": {"content": "<s>"}}
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
        return ChatTemplate(tmp_path)

    return load


def test_a_template_that_knows_tools_gets_earlier_calls_and_unescaped_chinese(template):
    source = (
        "{{ bos_token }}{{ tools[0].function.description | tojson }}"
        "{{ messages[2].tool_calls[0].function.arguments | tojson }}"
        "{{ messages[3].role }} {{ enable_thinking }}"
    )
    assert template(source).render(conversation(), TOOLS) == '<s>"读文件"{"path": "笔记.md"}tool False'
    assert '"{broken"' in template(source).render(conversation("{broken"), TOOLS)


def test_a_template_that_ignores_tools_gets_them_as_text(template):
    source = "{% for m in messages %}{{ m.role }}: {{ m.content }}|{% endfor %}"
    system, user, assistant, result, _ = template(source).render(conversation(), TOOLS).split("|")
    assert system.startswith("system: Be brief.")
    assert "读文件" in system
    assert user == "user: Notes?"
    assert assistant == 'assistant: <tool_call>{"name": "read", "arguments": {"path": "笔记.md"}}</tool_call>'
    assert result == "user: <tool_response>\nmilk\n</tool_response>"


def test_a_template_file_wins_over_the_settings(template, tmp_path):
    (tmp_path / "chat_template.jinja").write_text("from the file")
    assert template("from the settings").render(conversation(), []) == "from the file"


@pytest.mark.parametrize(
    ("source", "cause"),
    [("{{ raise_exception('roles must alternate') }}", "must alternate"), ("{{ ''.__class__.x }}", "unsafe")],
)
def test_a_template_that_objects_or_leaves_its_sandbox_refuses_the_request(template, source, cause):
    with pytest.raises(RequestRefusedError, match=cause):
        template(source).render(conversation(), [])


def test_a_model_without_a_template_is_not_a_chat_model(template):
    with pytest.raises(LocalModelError, match="not a chat model"):
        template(None)
