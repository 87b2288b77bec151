"""Finds the tool calls that a model wrote into its text, as it does when its server fails to parse them."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from clawbus_runner.lenient_json import lenient_json
from clawbus_runner.models.parsing.arguments import tool_name

TAGS = (
    "tool_call", "tool_calls", "toolcall", "tool_use", "tool_code", "function_call", "function_calls",
    "minimax:tool_call", "seed:tool_call", "longcat_tool_call", "｜DSML｜function_calls", "｜DSML｜tool_calls",
)  # fmt: skip
ENCLOSURES = {
    **{f"<{tag}>": f"</{tag}>" for tag in TAGS},
    "<tool_call ": "</tool_call>",
    "<function=": "</function>",
    "<function name=": "</function>",
    "<invoke name=": "</invoke>",
    "<｜DSML｜invoke": "</｜DSML｜invoke>",
    "<|tool_calls_section_begin|>": "<|tool_calls_section_end|>",
    "<|tool_call_begin|>": "<|tool_call_end|>",
    "<|tool_call_start|>": "<|tool_call_end|>",
    "<｜tool▁calls▁begin｜>": "<｜tool▁calls▁end｜>",
    "<｜tool▁call▁begin｜>": "<｜tool▁call▁end｜>",
    "<|tool_call>": "<tool_call|>",
    "<|tool_call|>": "<|/tool_call|>",
    "<start_function_call>": "<end_function_call>",
    "<|python_tag|>": "<|eom_id|>",
    "<|start|>assistant": "<|call|>",
    "<|channel|>": "<|call|>",
    "[TOOL_CALLS]": "[/TOOL_CALLS]",
    "[TOOL_CALL]": "[/TOOL_CALL]",
    "[TOOL_REQUEST]": "[END_TOOL_REQUEST]",
}
"""How each family of models opens and closes a call."""
CLOSERS = {
    opener.lower(): re.compile(re.escape(closer), re.IGNORECASE) for opener, closer in ENCLOSURES.items()
}
LEFTOVERS = ("</tool_call>", "</function>", "<|tool_calls_section_end|>", "<｜tool▁calls▁end｜>")
MARKS = tuple(mark.lower() for mark in (*ENCLOSURES, *LEFTOVERS))
ANY_MARK = re.compile("|".join(map(re.escape, MARKS)), re.IGNORECASE)
QUOTED = (
    r"^[ \t]*(?P<fence>`{3,}+|~{3,}+)[^`\n]*\n(?s:.*?)(?:^[ \t]*(?P=fence)|\Z)"
    r"|(?P<ticks>`++)(?:[^\n]|\n(?!\n)){1,2000}?(?P=ticks)|^[ \t]*>.*|(?<=\n\n)(?: {4}.*\n?)+"
)
QUOTED_OR_MARK = re.compile(rf"{QUOTED}|(?P<mark>{ANY_MARK.pattern})", re.IGNORECASE | re.MULTILINE)
BEGINS_A_CALL = re.compile(
    r"\s*+(?:[{\[<]|```|name=|\w* ?to=|(?<==)[\"']|[\w.:-]++(?:[{\[<>(]|\s*(?:\n|\{|\Z)))", re.ASCII
)
HARMONY = r"(?:<\|start\|>assistant)?<\|channel\|>"
HARMONY_WRAPPING = re.compile(
    rf"{HARMONY}analysis<\|message\|>.*?(?:<\|end\|>|\Z)|{HARMONY}(?:final|commentary)<\|message\|>"
    r"|<\|(?:return|end)\|>",
    re.DOTALL,
)
BARE_JSON = re.compile(r"""\s*\[?\s*\{\s*["'](?:name|type|id|function|tool\w*|arguments|parameters)["']""")
NAME = re.compile(
    r"""(?:<function=|\bname["']?\s*[=:]\s*|\bto=|call:|function<｜tool▁sep｜>|\A\s*\[?)["']?([\w.-]+)""",
    re.ASCII,
)
XML_CALL = re.compile(
    r"""<(?:function=|(?:function|invoke|tool_call) name=)["']?([^\s"'>]+)["']?>(.*?)"""
    r"</(?:function|invoke|tool_call)>",
    re.DOTALL,
)
XML_ARGUMENT = re.compile(
    r"""<(?:parameter=|param(?:eter)? name=)["']?([^\s"'>]+)[^>]*>\n?(.*?)\n?</param(?:eter)?>"""
    r"|<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>",
    re.DOTALL,
)
NAME_THEN_ARGUMENTS = re.compile(
    r"(?:function<｜tool▁sep｜>|[^{]*?\bto=)?\s*+([\w.:-]++)\s*+"
    r"(?:<\|tool_call_argument_begin\|>|<｜tool▁sep｜>|\[ARGS\]|[^{]*?<\|message\|>)?\s*+([{`<].*)",
    re.DOTALL | re.ASCII,
)
BETWEEN_CALLS = re.compile(
    r"<\|tool_call_(?:begin|end)\|>|<｜tool▁call▁(?:begin|end)｜>|\[TOOL_CALLS\]|</?tool_call>"
)
MOST_CLOSERS_TRIED = 8
MOST_MENTIONS = 50
"""How many mere mentions of a tag are examined.

Each is read to the answer's end, so a model that repeats one for ever would hold up the runner.
"""


@dataclass(frozen=True)
class WrittenCall:
    """A tool call that was found in an answer's text."""

    name: str
    arguments: str | None
    """`None` where it cannot be read, or may be a mere quotation."""


def extract(text: str, offered: Sequence[str], read: Iterable[str] = ()) -> tuple[str, list[WrittenCall]]:
    """Returns the text without its calls, and those calls. Markup inside code or a quotation stays text.

    A model may be quoting a page, so a call can run only if it ends the answer and stands in nothing that the model
    has `read`.
    """
    if BARE_JSON.match(text):
        with suppress(ValueError, RecursionError):
            bare = _json_calls(lenient_json(text), with_arguments=True)
            if all(tool_name(call.name, offered) in offered for call in bare):
                return "", _unclear(bare)
    if not ANY_MARK.search(text):
        return text, []
    if text.lstrip().startswith(("<|channel|>", "<|start|>")):
        text = HARMONY_WRAPPING.sub("", text)
    kept, calls, start, position = [], list[WrittenCall](), 0, 0
    markups: list[str] = []
    mentions = 0
    while mentions < MOST_MENTIONS and (found := QUOTED_OR_MARK.search(text, position)):
        position, mark = found.end(), (found["mark"] or "").lower()
        if mark in CLOSERS and _opens_a_call(text, found, CLOSERS[mark]):
            end, written = _calls_at(text, found.start(), position, CLOSERS[mark])
            if _is_mere_markup(text, found, written, offered):
                mentions += 1
                continue
            position = end
            markups.append(_squeezed(text[found.start() : end]))
            rest_of_line = text[position:].partition("\n")[0].strip()
            calls += _unclear(written) if rest_of_line and not ANY_MARK.match(rest_of_line) else written
        elif not (mark and mark not in CLOSERS and (calls or _is_left_over(text, found))):
            continue
        kept.append(text[start : found.start()])
        start = position
    if not kept:
        return text, []
    parts = [kept[0].rstrip(), *(part.strip() for part in (*kept[1:], text[start:]))]
    if parts[-1] or any(markup in source for source in map(_squeezed, read) for markup in markups):
        calls = _unclear(calls)
    return "\n\n".join(filter(None, parts)), calls


def _unclear(calls: list[WrittenCall]) -> list[WrittenCall]:
    return [WrittenCall(call.name, None) for call in calls]


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _starts_a_line(text: str, opener: re.Match[str]) -> bool:
    return opener.start() == 0 or text[opener.start() - 1] == "\n"


def _is_mere_markup(
    text: str, opener: re.Match[str], calls: list[WrittenCall], offered: Sequence[str]
) -> bool:
    """Says whether markup that calls no tool is just text: it stands in a sentence, or may be ordinary XML."""
    if any(call.arguments or tool_name(call.name, offered) in offered for call in calls):
        return False
    return opener[0].endswith("name=") or not _starts_a_line(text, opener)


def _opens_a_call(text: str, opener: re.Match[str], closer: re.Pattern[str]) -> bool:
    """Says whether a tag opens a call, and is not merely mentioned in a sentence."""
    after = text[opener.end() : opener.end() + 1]
    is_attached = after.isascii() and after not in tuple(" ,.*)\"'")
    return bool(
        BEGINS_A_CALL.match(text, opener.end())
        or (is_attached and (_starts_a_line(text, opener) or closer.search(text, opener.end())))
    )


def _is_left_over(text: str, closer: re.Match[str]) -> bool:
    """Says whether a closing tag was left behind by a server that parsed its call."""
    return not ANY_MARK.sub("", text[closer.end() :]).strip() and not ANY_MARK.search(text, 0, closer.start())


def _calls_at(text: str, start: int, inside: int, closer: re.Pattern[str]) -> tuple[int, list[WrittenCall]]:
    """Returns where some markup ends, and its calls. An argument may itself hold the closing tag."""
    ends = [found.span() for found in closer.finditer(text, inside)][:MOST_CLOSERS_TRIED]
    for inner_end, end in ends or [(len(text), len(text))]:
        with suppress(ValueError, RecursionError):
            return end, _read(text[start:end], text[inside:inner_end])
    end = ends[0][1] if ends else len(text)
    name = NAME.search(text[start:end]) or NAME.search(text[inside:end])
    return end, [WrittenCall(name[1] if name else "", None)]


def _read(whole: str, inner: str) -> list[WrittenCall]:
    """Parses the calls in one piece of markup. Raises `ValueError` unless all of it is understood."""
    inner, whole = inner.strip(), whole.replace("｜DSML｜", "")
    if inner.startswith(("{", "[", "```")):
        with suppress(ValueError):
            return _json_calls(lenient_json(inner))
    elif "</" in whole and (found := XML_CALL.findall(whole)):
        if re.sub(r"</?[\w:]+>", "", XML_CALL.sub("", whole)).strip():
            raise ValueError
        return [WrittenCall(name, _arguments(body)) for name, body in found]
    calls = []
    for part in filter(None, map(str.strip, BETWEEN_CALLS.split(inner))):
        if named := NAME_THEN_ARGUMENTS.fullmatch(part):
            calls.append(WrittenCall(named[1], _arguments(named[2])))
        else:
            calls += _json_calls(lenient_json(part))
    if not calls:
        raise ValueError
    return calls


def _arguments(body: str) -> str:
    """Returns a call's body as JSON. Values between tags stay text, until the tool's schema gives them a type."""
    if body.lstrip().startswith(("{", "`")):
        return json.dumps(lenient_json(body), ensure_ascii=False)
    if body.strip() and "</" not in body:
        raise ValueError
    pairs = [(a or c.strip(), b or d) for a, b, c, d in XML_ARGUMENT.findall(body)]
    if XML_ARGUMENT.sub("", body).strip() or any("<parameter" in value for _, value in pairs):
        raise ValueError
    return json.dumps(dict(pairs), ensure_ascii=False)


def _json_calls(value: Any, *, with_arguments: bool = False) -> list[WrittenCall]:
    match value:
        case [_, *_]:
            return [call for item in value for call in _json_calls(item, with_arguments=with_arguments)]
        case {"tool_calls": inner} | {"tool_call": inner} | {"function": dict(inner)}:
            return _json_calls(inner, with_arguments=with_arguments)
        case {"name": str(name), **rest} | {"tool": str(name), **rest} | {"function": str(name), **rest}:
            given = [each for key, each in rest.items() if key not in ("type", "id")]
            if len(given) == 1 and rest.keys() & {"arguments", "parameters", "args", "input"}:
                return [WrittenCall(name, json.dumps(given[0], ensure_ascii=False))]
            if not (given or with_arguments):
                return [WrittenCall(name, "{}")]
    raise ValueError
