"""The manual keeps its structure, and its links and names lead somewhere."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from typing import get_args
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from clawbus_common.events.codec import Event
from tests.support.paths import ROOT

PAGES = sorted([*ROOT.glob("README*.md"), ROOT / "CHANGELOG.md", ROOT / "examples/README.md"]) + sorted(
    ROOT.glob("docs/**/*.md")
)
INDEX = ROOT / "docs/README.md"
GROUPS = ("start", "how-to", "reference", "internals")
MANUAL = sorted(set(ROOT.glob("docs/**/*.md")) - {INDEX})
FIRST_STEPS = [page for page in MANUAL if page.parent.name == "start" and ".zh" not in page.suffixes]


def name_of(page):
    return str(page.relative_to(ROOT))


def in_chinese(page):
    return page.with_suffix(".zh.md")


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links_of(page):
    """(file, anchor) for each relative link and picture."""
    for inline in (child for token in tokens_of(page) for child in token.children or ()):
        if target := inline.attrGet("href") or inline.attrGet("src"):
            url = urlsplit(target)
            if not url.scheme:
                yield (page.parent / unquote(url.path)).resolve() if url.path else page, unquote(url.fragment)


def anchors_of(page):
    """As GitHub makes them."""
    tokens, seen = tokens_of(page), Counter()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def commands_of(page):
    """The lines of the shell and config examples, without their comments."""
    return [
        re.sub(r"\s+(#|//) .*", "", line)
        for token in tokens_of(page)
        if token.type == "fence" and token.info in ("sh", "json5")
        for line in token.content.splitlines()
    ]


def outline_of(page):
    """The headings, examples and table rows, in order and without their words."""
    return [token.tag for token in tokens_of(page) if token.type in ("heading_open", "fence", "tr_open")]


def headline_figures_of(page):
    """The figures of the table that compares Clawbus with nanobot and OpenClaw."""
    rows = re.findall(
        r"^\| (?:Clawbus|nanobot|OpenClaw)[^|]*(\| [\d.]+ ms .*)", page.read_text("utf-8"), re.M
    )
    assert rows
    return rows


def test_every_relative_link_and_anchor_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_every_page_is_reachable_from_the_readme():
    reached, waiting = set(), [ROOT / "README.md"]
    while waiting:
        if (page := waiting.pop()) in PAGES and page not in reached:
            reached.add(page)
            waiting += [file for file, _ in links_of(page)]
    assert set(PAGES) - reached == set()


def test_the_index_lists_every_page_under_its_group():
    sections = re.split(r"^## (.*)", INDEX.read_text(encoding="utf-8"), flags=re.M)[1:]
    listed = {
        (title.lower(), INDEX.parent / target)
        for title, text in zip(sections[::2], sections[1::2], strict=True)
        for target in re.findall(r"^\|.*?\]\((.*?)\)", text, re.M) + re.findall(r"\((\S+\.zh\.md)\)", text)
    }
    assert tuple(title.lower() for title in sections[::2]) == GROUPS
    assert listed == {(page.parent.name, page) for page in MANUAL}


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_a_page_says_what_it_is_for_and_has_an_example_before_its_second_section(page):
    tokens = tokens_of(page)
    assert (tokens[0].tag, tokens[3].type) == ("h1", "paragraph_open")
    outline = outline_of(page)
    assert "code" in outline
    assert outline[: outline.index("code")].count("h2") < 2


@pytest.mark.parametrize("english", [ROOT / "README.md", *FIRST_STEPS], ids=name_of)
def test_a_page_and_its_chinese_version_link_to_each_other(english):
    assert (in_chinese(english), "") in links_of(english)
    assert (english, "") in links_of(in_chinese(english))


@pytest.mark.parametrize("english", FIRST_STEPS, ids=name_of)
def test_a_first_steps_page_has_the_same_commands_and_outline_in_chinese(english):
    chinese = in_chinese(english)
    assert commands_of(english)
    assert commands_of(chinese) == commands_of(english)
    assert outline_of(chinese) == outline_of(english)
    assert (chinese, "") in links_of(ROOT / "README.zh.md")


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_a_readme_repeats_the_headline_figures_of_the_benchmarks(readme):
    assert headline_figures_of(ROOT / readme) == headline_figures_of(ROOT / "docs/internals/benchmarks.md")


def test_the_manual_names_only_source_files_that_exist():
    text = "".join(page.read_text(encoding="utf-8") for page in MANUAL)
    sources = [file for part in ("libs", "services", "cli", "tests") for file in (ROOT / part).rglob("*.py")]
    files = set(re.findall(r"`([\w/]+\.py)`", text)) - {"mcp_pipe.py"}  # That one is xiaozhi's.
    assert files and {name for name in files if not any(file.match(name) for file in sources)} == set()


def test_the_internals_name_only_events_that_exist():
    page = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/internals/*.md"))
    events = set(re.findall(r"`([a-z]+\.(?:\w+ed|began|set|ready))`", page))
    assert events and events - {event.model_fields["type"].default for event in get_args(Event)} == set()
