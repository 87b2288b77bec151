"""Changes one value in a JSON5 text, and leaves every other character where it is.

The text is valid JSON5. The parser that the loader uses tells where each value ends, so both agree on it.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

import json5

from clawbus_common.config.json5_positions import TOKEN
from clawbus_common.config.source import Key

GAP = re.compile(r"(?:[\s\ufeff]|//[^\r\n\u2028\u2029]*|/\*.*?\*/)*", re.DOTALL)
BARE_NAME = re.compile(r"[^\s\ufeff:/]+")
IDENTIFIER = re.compile(r"[A-Za-z_$][A-Za-z0-9_$]*")
WIDTH = 100


@dataclass(frozen=True)
class Item:
    """A member of an object, or an element of a list."""

    name: str | int
    start: int
    value: int
    end: int
    comma: int | None


def replace(text: str, key: Key, value: Any) -> str:
    """Returns the text with a new value at `key`."""
    start = _find(text, key)
    written = Style(text).write(value, _indent_at(text, start))
    return text[:start] + written + text[_parse(text, start)[1] :]


def add(text: str, key: Key, name: str | None, value: Any) -> str:
    """Puts a last member into the object at `key` or, with no name, a last element into the list."""
    opening, style = _find(text, key), Style(text)
    items, closing = _items(text, opening)
    if not text[opening + 1 : closing].strip():
        return replace(text, key, [value] if name is None else {name: value})
    last = items[-1] if items else None
    place = len(text[:closing].rstrip())
    if line_end := re.search(r"[\r\n\u2028\u2029]", text[place:closing]):
        place += line_end.start()
        indent = _indent_at(text, last.start) if last else _indent_at(text, opening) + style.step
        lead = style.newline + indent
    else:
        indent, lead = _indent_at(text, place), " "
    new = lead + style.item(name, value, indent)
    if last is None or last.comma is not None:
        return f"{text[:place]}{new}{',' if lead != ' ' else ''}{text[place:]}"
    return f"{text[: last.end]},{text[last.end : place]}{new}{text[place:]}"


def remove(text: str, key: Key) -> str:
    """Returns the text without the member or element at `key`, and its comma."""
    items, _ = _items(text, _find(text, key[:-1]))
    index, item = next((index, item) for index, item in enumerate(items) if item.name == key[-1])
    before, after = text[: item.start], text[item.end :]
    if item.comma is not None:
        after = text[item.end : item.comma] + text[item.comma + 1 :]
    elif index and (comma := items[index - 1].comma):
        before = before[:comma] + before[comma + 1 :]
    if before.rstrip(" \t").endswith("\n") and (rest_of_line := re.match(r"[ \t]*\r?\n", after)):
        return before.rstrip(" \t") + after[rest_of_line.end() :]
    if item.comma is None or after.startswith(("\r", "\n")):
        return before.rstrip(" \t") + after
    return before + after.lstrip(" \t")


def rename(text: str, key: Key, name: str) -> str:
    """Returns the text with a new name for the member at `key`."""
    item = next(item for item in _items(text, _find(text, key[:-1]))[0] if item.name == key[-1])
    old = TOKEN.match(text, item.start)
    assert old
    is_bare = old[0][0] not in "\"'" and IDENTIFIER.fullmatch(name)
    return text[: item.start] + (name if is_bare else _scalar(name)) + text[old.end() :]


class Style:
    """Writes values as the file does, so that plain JSON stays plain JSON."""

    def __init__(self, text: str) -> None:
        self.newline = "\r\n" if "\r\n" in text else "\n"
        indented = re.search(r"^[ \t]+(?=[^\s*])", text, re.MULTILINE)
        self.step = indented[0] if indented else "  "
        opening = _skip(text, 0)
        first = _skip(text, opening + 1) if text[opening] == "[" else opening
        self._plain = text[first] != "{" or text[_skip(text, first + 1)] in '"}'

    def item(self, name: str | None, value: Any, indent: str) -> str:
        return self._label(name) + self.write(value, indent)

    def write(self, value: Any, indent: str) -> str:
        """Writes a value on one line if it fits, and else on several."""
        line = self._line(value)
        if not (value and isinstance(value, dict | list)) or len(indent + line) <= WIDTH:
            return line
        inner = indent + self.step
        items = f",{self.newline}".join(inner + self.item(*member, inner) for member in _members(value))
        return f"{line[0]}{self.newline}{items}{'' if self._plain else ','}{self.newline}{indent}{line[-1]}"

    def _line(self, value: Any) -> str:
        if not (value and isinstance(value, dict | list)):
            return _scalar(value)
        items = ", ".join(self._label(name) + self._line(item) for name, item in _members(value))
        return f"{{ {items} }}" if isinstance(value, dict) else f"[{items}]"

    def _label(self, name: str | None) -> str:
        if name is None:
            return ""
        return f"{name if IDENTIFIER.fullmatch(name) and not self._plain else _scalar(name)}: "


def _members(value: dict[str, Any] | list[Any]) -> list[tuple[str | None, Any]]:
    return list(value.items()) if isinstance(value, dict) else [(None, item) for item in value]


def _scalar(value: Any) -> str:
    written = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\u2028\u2029\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", written)


def _find(text: str, key: Key) -> int:
    position = _skip(text, 0)
    for part in key:
        position = next(item.value for item in _items(text, position)[0] if item.name == part)
    return position


def _items(text: str, opening: int) -> tuple[list[Item], int]:
    """Returns the items between a pair of brackets, and where the closing one is."""
    items: list[Item] = []
    position = _skip(text, opening + 1)
    while text[position] not in "]}":
        name, value = _name(text, position) if text[opening] == "{" else (len(items), position)
        end = _parse(text, value)[1]
        following = _skip(text, end)
        comma = following if text[following] == "," else None
        items.append(Item(name, position, value, end, comma))
        position = following if comma is None else _skip(text, comma + 1)
    return items, position


def _name(text: str, start: int) -> tuple[str, int]:
    """Returns a member's name, and where its value starts."""
    if text[start] in "\"'":
        name, end = _parse(text, start)
    else:
        bare = BARE_NAME.match(text, start)
        assert bare
        name, end = _parse(f'"{bare[0]}"', 0)[0], bare.end()
    return name, _skip(text, _skip(text, end) + 1)


def _parse(text: str, start: int) -> tuple[Any, int]:
    value, error, end = json5.parse(text, start=start, consume_trailing=False)
    assert error is None, error
    return value, end


def _skip(text: str, position: int) -> int:
    gap = GAP.match(text, position)
    assert gap
    return gap.end()


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]
