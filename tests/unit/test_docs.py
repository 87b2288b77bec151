"""The manual's links and names lead somewhere, and the README leads to every page."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from typing import get_args
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from clawbus_common.events.codec import Event
from tests.support.paths import ROOT

PAGES = sorted([*ROOT.glob("README*.md"), ROOT / "CHANGELOG.md", ROOT / "examples/README.md"]) + sorted(
    ROOT.glob("docs/**/*.md")
)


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


def test_the_readmes_link_to_each_other():
    english, chinese = ROOT / "README.md", ROOT / "README.zh.md"
    assert (chinese, "") in links_of(english)
    assert (english, "") in links_of(chinese)


def test_the_architecture_names_only_files_and_events_that_exist():
    page = (ROOT / "docs/internals/architecture.md").read_text(encoding="utf-8")
    sources = [file for part in ("libs", "services", "cli", "tests") for file in (ROOT / part).rglob("*.py")]
    files = set(re.findall(r"`([\w/]+\.py)`", page))
    assert files and {name for name in files if not any(file.match(name) for file in sources)} == set()
    events = set(re.findall(r"`([a-z]+\.(?:\w+ed|began|set|ready))`", page))
    assert events and events - {event.model_fields["type"].default for event in get_args(Event)} == set()
