"""Reads Markdown, and lays it out with the little that Telegram has: no headings, lists or tables."""

import re
from collections.abc import Iterator
from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode as Node
from wcwidth import wcswidth

from clawbus_telegram.formatting.spans import Span, Tag

BOLD, CODE, PRE, QUOTE = Tag("b"), Tag("code"), Tag("pre"), Tag("blockquote")
STYLES = {"strong": BOLD, "em": Tag("i"), "s": Tag("s")}
LINKABLE = re.compile(r"(https?|tg)://[^/?#].{0,2000}", re.IGNORECASE)
LANGUAGE = re.compile(r"[\w+#.-]{0,30}", re.ASCII)
NOT_EMPHASIS = re.compile(
    r"""
      (?<=[^\W_]) \* (?=[^\W_])           # 2*3*4
    | (?<=["'/.\[]) \* (?=["'/.\]])       # people["*"], src/*.py
    | (?<=/) \*\* (?=/)                   # src/**/a.py
    | __[a-z_]{1,30}__                    # __init__
    """,
    re.VERBOSE,
)
LINE_BREAK = re.compile(r"<br ?/?>")
DEEPEST = 40
# A phone wraps longer lines, which ruins the columns.
WIDEST_TABLE = 48

Tags = tuple[Tag, ...]
Cell = list[Span]


def _emphasis(state: StateInline, silent: bool) -> bool:
    """CommonMark's rule, but `**注意：**这里` is bold and sums, globs and names stay as written."""
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, run, after = (
        state.src[start - 1 : start],
        state.src[start : state.pos],
        state.src[state.pos : state.pos + 1],
    )
    for delimiter in state.delimiters[known:]:
        if NOT_EMPHASIS.match(state.src, start):
            delimiter.open = delimiter.close = False
        elif run.startswith("**") and 2 in (wcswidth(before), wcswidth(after)):
            delimiter.open, delimiter.close = bool(after.strip()), bool(before.strip())
    return True


# HTML stays text. So do link definitions, which would otherwise vanish from a list of sources.
PARSER = MarkdownIt("js-default", {"maxNesting": DEEPEST}).disable("reference")
PARSER.inline.ruler.at("emphasis", _emphasis)
CODE_PARSER = MarkdownIt("zero").enable(["fence", "backticks", "newline"])


def spans_of(markdown: str, *, only_code: bool = False) -> list[Span]:
    """Parses Markdown into spans. With `only_code`, all markup but code stays as it was written."""
    tokens = (CODE_PARSER if only_code else PARSER).parse(markdown)
    # The parser drops what lies deeper.
    if _depth(tokens) >= DEEPEST - 1:
        return [Span(markdown)]
    spans = [span for span in _Layout(markdown).blocks(Node(tokens), (), "") if span.text]
    # An answer such as "#" or "```" is all markup, and still an answer.
    return spans if any(span.text.strip() for span in spans) else [Span(markdown)]


def _depth(tokens: list[Token]) -> int:
    return max((token.level + _depth(token.children or []) for token in tokens), default=0)


class _Layout:
    """Turns the blocks of one Markdown text into spans."""

    def __init__(self, source: str) -> None:
        self._lines = re.split(r"\r\n?|\n", source)

    def blocks(self, parent: Node, tags: Tags, indent: str) -> Iterator[Span]:
        for number, node in enumerate(parent.children):
            if number:
                yield Span(("\n\n" if self._follows_a_gap(node) else "\n") + indent, tags)
            yield from self._block(node, tags, indent)

    def _follows_a_gap(self, node: Node) -> bool:
        return bool(node.map and not self._lines[node.map[0] - 1].strip("> \t"))

    def _block(self, node: Node, tags: Tags, indent: str) -> Iterator[Span]:
        match node.type:
            case "heading":
                yield from _inline(node, _with(tags, BOLD), indent)
            case "blockquote":
                yield from self.blocks(node, _with(tags, QUOTE), indent)
            case "bullet_list" | "ordered_list":
                yield from self.blocks(node, tags, indent)
            case "list_item":
                yield Span(f"{node.info}{node.markup} " if node.info else "• ", tags)
                yield from self.blocks(node, tags, indent + "   ")
            case "fence" | "code_block":
                code, language = node.content.removesuffix("\n"), node.info.strip()
                if not LANGUAGE.fullmatch(language):
                    code, language = f"{language}\n{code}", ""
                named = (Tag("code", f' class="language-{language}"'),) if language else ()
                yield Span(code, (*tags, PRE, *named))
            case "table":
                yield from self._table(node, tags)
            case "hr":
                yield Span("———", tags)
            case _:
                yield from _inline(node, tags, indent)

    def _table(self, table: Node, tags: Tags) -> Iterator[Span]:
        rows = [self._cells(row, tags) for section in table.children for row in section.children]
        texts = [[_text(cell) for cell in row] for row in rows]
        widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
        spans = [span for row in rows for cell in row for span in cell]
        needs_room = any("\n" in span.text or any(tag.name == "a" for tag in span.tags) for span in spans)
        if len(rows) > 1 and (needs_room or sum(widths) + 2 * (len(widths) - 1) > WIDEST_TABLE):
            yield from _records(texts[0], rows[1:], tags)
            return
        texts.insert(1, ["-" * width for width in widths])
        padded = (
            [text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=True)]
            for row in texts
        )
        yield Span("\n".join("  ".join(row).rstrip() for row in padded), (*tags, PRE))

    def _cells(self, row: Node, tags: Tags) -> list[Cell]:
        cells = [
            [Span(LINE_BREAK.sub("\n", span.text), span.tags) for span in _inline(cell, tags, "")]
            for cell in row.children
        ]
        # The parser drops the cells that have no heading, as after a `|` in code.
        if row.map and row.parent and row.parent.type == "tbody":
            written = escapedSplit(self._lines[row.map[0]].lstrip("> \t").strip().removeprefix("|"))
            cells[-1] += [
                Span(f"|{extra.rstrip()}", tags) for extra in written[len(cells) :] if extra.strip()
            ]
        return cells


def _records(headings: list[str], rows: list[list[Cell]], tags: Tags) -> Iterator[Span]:
    """Lays out a wide table as a paragraph for each row, with a line for each cell."""
    for number, row in enumerate(rows):
        for column, (heading, cell) in enumerate(zip(headings, row, strict=True)):
            yield Span("\n" if column else "\n\n" if number else "", tags)
            yield Span(f"{heading}: " if heading else "", _with(tags, BOLD))
            yield from cell


def _inline(parent: Node, tags: Tags, indent: str) -> Iterator[Span]:
    for node in parent.children:
        match node.type:
            case "softbreak" | "hardbreak":
                yield Span(f"\n{indent}", tags)
            case "code_inline":
                # Telegram lets code lie in nothing but a quote, and a link matters more than a typeface.
                linked = any(tag.name == "a" for tag in tags)
                yield Span(node.content, tags if linked else (*(tag for tag in tags if tag == QUOTE), CODE))
            case "link" | "image":
                yield from _link(node, tags, indent)
            case "strong" | "em" | "s":
                yield from _inline(node, _with(tags, STYLES[node.type]), indent)
            case "inline":
                yield from _inline(node, tags, indent)
            case _:
                yield Span(node.content, tags)


def _link(node: Node, tags: Tags, indent: str) -> Iterator[Span]:
    url = str(node.attrs.get("href") or node.attrs.get("src") or "")
    readable = PARSER.normalizeLinkText(url)
    label = list(_inline(node, tags, indent))
    if not _text(label).strip():
        yield Span(readable, tags)
    elif LINKABLE.fullmatch(url) and all(tag.name != "a" for tag in tags):
        yield from _inline(node, (*tags, Tag("a", f' href="{escape(url)}"', url)), indent)
    else:
        yield from label
        if _text(label) != readable.removeprefix("mailto:") and url:
            yield Span(f" ({readable})", tags)
    if title := node.attrs.get("title"):
        yield Span(f" ({title})", tags)


def _with(tags: Tags, tag: Tag) -> Tags:
    return tags if tag in tags else (*tags, tag)


def _text(spans: list[Span]) -> str:
    return "".join(span.text for span in spans)


def _width(text: str) -> int:
    return width if (width := wcswidth(text)) >= 0 else len(text)
