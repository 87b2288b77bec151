"""Markdown as a tree of harmless elements, so that the browser never has to parse HTML."""

from functools import cache
from typing import TYPE_CHECKING, TypeAlias
from unicodedata import east_asian_width

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

Node: TypeAlias = "str | tuple[str, dict[str, str], list[Node]]"
"""Text, or an element's tag, attributes and children."""

LONGEST_MARKDOWN = 100_000
DEEPEST = 40
LINK_SCHEMES = ("http://", "https://", "mailto:")


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.inline.ruler.before("emphasis", "bold_in_chinese", _bold_in_chinese)
    return parser


def _bold_in_chinese(state: "StateInline", silent: bool) -> bool:
    """Lets `**注意：**` close before a letter. CommonMark wants a space there, which Chinese does not write."""
    from markdown_it.rules_inline import emphasis

    start, first = state.pos, len(state.delimiters)
    if not (state.src.startswith("**", start) and emphasis.tokenize(state, silent)):
        return False
    before, after = state.src[start - 1 : start] or " ", state.src[state.pos : state.pos + 1] or " "
    if any(east_asian_width(letter) in ("W", "F") for letter in (before, after)):
        for delimiter in state.delimiters[first:]:
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
    return True


def tree(text: str) -> list[Node]:
    """Parses Markdown. A very long text stays plain."""
    text = text.encode(errors="replace").decode()
    if len(text) > LONGEST_MARKDOWN:
        return [("p", {"class": "prose"}, [text])]
    return _nodes(_parser().parse(text))


def _nodes(tokens: "list[Token]") -> list[Node]:
    levels: list[list[Node]] = [[]]
    for token in tokens:
        if token.nesting < 0:
            levels.pop()
        elif token.nesting == 0:
            levels[-1] += _leaf(token)
        elif token.hidden or len(levels) > DEEPEST:
            levels.append(levels[-1])
        else:
            children: list[Node] = []
            levels[-1].append(_element(token, children))
            levels.append(children)
    return levels[0]


def _element(token: "Token", children: list[Node]) -> Node:
    if token.tag == "a":
        return _link(str(token.attrs["href"]), children)
    attributes = {"start": str(token.attrs["start"])} if "start" in token.attrs else {}
    if style := token.attrs.get("style"):
        attributes["class"] = str(style).replace("text-align:", "align-")
    return token.tag, attributes, children


def _leaf(token: "Token") -> list[Node]:
    match token.type:
        case "inline":
            return _nodes(token.children or [])
        case "fence" | "code_block":
            return [("pre", {"tabindex": "0"}, [("code", {}, [token.content])])]
        case "code_inline":
            return [("code", {}, [token.content])]
        case "softbreak" | "hardbreak" | "hr":
            return [(token.tag, {}, [])]
        case "image":
            # Loading it would tell its host whatever the model put into the address.
            address = str(token.attrs["src"])
            return [_link(address, [token.content or address])]
    return [token.content] if token.content else []


def _link(address: str, children: list[Node]) -> Node:
    if not address.lower().startswith(LINK_SCHEMES):
        return "span", {}, children
    return (
        "a",
        {"href": address, "title": address, "target": "_blank", "rel": "noopener noreferrer"},
        children,
    )
