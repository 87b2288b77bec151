"""Turns a conversation into the text that a model was trained on.

The engine could do this, but its Python binding keeps only each message's role and text, so a model
would see tool results without the calls that it had made.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NoReturn

from jinja2 import TemplateError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from clawbus_common.text.i18n import translatable
from clawbus_runner.local.errors import LocalModelError, RequestRefusedError
from clawbus_runner.local.request import ChatMessage, ChatTool, ChatToolCall


class ChatTemplate:
    """The Jinja chat template in a model's folder."""

    def __init__(self, folder: Path) -> None:
        settings = json.loads((folder / "tokenizer_config.json").read_bytes())
        own_file = folder / "chat_template.jinja"
        source = own_file.read_text("utf-8") if own_file.exists() else settings.get("chat_template")
        if isinstance(source, list):
            named = {entry["name"]: entry["template"] for entry in source}
            source = named.get("tool_use") or named.get("default")
        if not source:
            raise LocalModelError(translatable("it has no chat template, so it is not a chat model"))
        self.source: str = source
        self._special_tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name in ("bos_token", "eos_token")
            if (token := settings.get(name))
        }
        # Sandboxed, because the template is code from whoever published the model.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = _to_json
        jinja.globals.update(raise_exception=_raise, strftime_now=_strftime_now)
        self._template = jinja.from_string(source)
        self._knows_tools = "tools" in meta.find_undeclared_variables(jinja.parse(source))

    def render(self, messages: Sequence[ChatMessage], tools: Sequence[ChatTool]) -> str:
        """Returns the prompt's text. Raises `RequestRefusedError` if the template rejects the messages."""
        if not self._knows_tools:
            messages = _with_tools_as_text(messages, tools)
        try:
            return self._template.render(
                messages=[_for_template(message) for message in messages],
                tools=[tool.model_dump() for tool in tools] or None,
                add_generation_prompt=True,
                # On a CPU, thinking would put minutes before every answer.
                enable_thinking=False,
                **self._special_tokens,
            )
        except (TemplateError, TypeError) as error:
            raise RequestRefusedError(f"The model's chat template refused the messages: {error}") from error


def _for_template(message: ChatMessage) -> dict[str, object]:
    fields = message.model_dump(exclude_none=True, exclude={"tool_calls"})
    if message.tool_calls:
        fields["tool_calls"] = [
            {**call.model_dump(), "function": _parsed(call)} for call in message.tool_calls
        ]
    return fields


def _parsed(call: ChatToolCall) -> dict[str, object]:
    """Returns a call with its arguments as an object, as templates expect. Broken ones stay as the model wrote them."""
    try:
        return {"name": call.function.name, "arguments": json.loads(call.function.arguments)}
    except ValueError:
        return call.function.model_dump()


def _with_tools_as_text(messages: Sequence[ChatMessage], tools: Sequence[ChatTool]) -> list[ChatMessage]:
    """Writes tools, calls and results into the messages' text, for a template that would silently drop them."""
    plain = []
    for message in messages:
        if message.role == "tool":
            plain.append(
                ChatMessage(role="user", content=f"<tool_response>\n{message.content}\n</tool_response>")
            )
        else:
            calls = [f"<tool_call>{_to_json(_parsed(call))}</tool_call>" for call in message.tool_calls or []]
            plain.append(
                ChatMessage(role=message.role, content="\n".join(filter(None, [message.content, *calls])))
            )
    if tools:
        offer = Path(__file__).with_name("tools_offer.md").read_text("utf-8").strip()
        offer = offer.replace("{tools}", _to_json([tool.function.model_dump() for tool in tools]))
        system = [plain.pop(0).content] if plain[0].role == "system" else []
        plain.insert(0, ChatMessage(role="system", content="\n\n".join([*system, offer])))
    return plain


def _to_json(value: object, indent: int | None = None, ensure_ascii: bool = False) -> str:
    """Replaces Jinja's `tojson`, which escapes Chinese and HTML and sorts keys, as no model saw in training."""
    return json.dumps(value, indent=indent, ensure_ascii=ensure_ascii)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


def _strftime_now(pattern: str) -> str:
    return datetime.now().astimezone().strftime(pattern)
