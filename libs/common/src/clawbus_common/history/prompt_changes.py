"""Says how one model request differs from another, in lines for a person to read."""

import json
from difflib import SequenceMatcher, unified_diff
from itertools import islice

from clawbus_common.events.request_format import Prompt
from clawbus_common.events.session import Json
from clawbus_common.text.i18n import tr


def text_of(message: Json) -> str:
    """Returns a message's words and calls, with a mention of each picture."""
    content = message["content"]
    parts = (
        [content] if isinstance(content, str) else [part.get("text", tr("[a picture]")) for part in content]
    )
    calls = (call["function"] for call in message.get("tool_calls", ()))
    return "\n".join(filter(None, (*parts, *(f"{call['name']}({call['arguments']})" for call in calls))))


def shared_messages(old: Prompt, new: Prompt) -> int:
    """Counts the messages that both prompts start with. A provider's cache covers no more than those."""
    pairs = enumerate(zip(old.messages, new.messages, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old.messages), len(new.messages)))


def changed_lines(old: str, new: str) -> list[str]:
    """Returns a short line diff of two texts."""
    lines = islice(unified_diff(old.split("\n"), new.split("\n"), n=1, lineterm=""), 3, None)
    return ["  …" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines]


def changes_between(old: Prompt, new: Prompt) -> list[str]:
    """Describes what changed in the model, the tools and the messages."""
    model = [] if old.model == new.model else [tr("The model changed:"), f"- {old.model}", f"+ {new.model}"]
    return [*model, *_tool_changes(old, new), *_message_changes(old.messages, new.messages)]


def _tool_changes(old: Prompt, new: Prompt) -> list[str]:
    if list(old.tools) == list(new.tools):
        return []
    before, after = ({tool["function"]["name"]: tool for tool in prompt.tools} for prompt in (old, new))
    lines = [tr("The tool {name} was removed.", name=name) for name in before if name not in after]
    for name, tool in after.items():
        if name not in before:
            lines.append(tr("The tool {name} was added.", name=name))
        elif tool != before[name]:
            lines += [
                tr("The tool {name} changed:", name=name),
                *changed_lines(_spelled(before[name]), _spelled(tool)),
            ]
    return lines or [tr("The tools are in another order.")]


def _message_changes(old: list[Json], new: list[Json]) -> list[str]:
    matcher = SequenceMatcher(None, list(map(_spelled, old)), list(map(_spelled, new)), autojunk=False)
    lines: list[str] = []
    for kind, old_start, old_end, start, end in matcher.get_opcodes():
        if kind == "equal":
            continue
        while old_start < old_end and start < end and old[old_start]["role"] == new[start]["role"]:
            before, after = old[old_start], new[start]
            show = _spelled if text_of(before) == text_of(after) else text_of
            lines.append(tr("Message {number} ({role}) changed:", number=start + 1, role=after["role"]))
            lines += changed_lines(show(before), show(after))
            old_start, start = old_start + 1, start + 1
        for index in range(old_start, old_end):
            lines += _whole(
                tr("Message {number} ({role}) was removed:", number=index + 1, role=old[index]["role"]),
                old[index],
                "-",
            )
        for index in range(start, end):
            lines += _whole(
                tr("Message {number} ({role}) was added:", number=index + 1, role=new[index]["role"]),
                new[index],
                "+",
            )
    return lines


def _whole(heading: str, message: Json, sign: str) -> list[str]:
    return [heading, *(f"{sign} {line}" for line in text_of(message).split("\n"))]


def _spelled(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, indent=1, sort_keys=True)
