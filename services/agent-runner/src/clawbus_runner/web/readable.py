"""Turns HTML into what a person would read of it. It takes a while, so it is called in a thread.

Only what a page itself marks as surroundings is dropped. Extractors that guess at the article also drop the
links of an index page and the tables of a short one, and an agent needs those.
"""

import re
from itertools import islice

import lxml.html
from lxml.etree import strip_attributes
from lxml.html import HtmlElement
from markdownify import markdownify

# They bound the time that a conversion takes, since its thread cannot be stopped.
MOST_ELEMENTS = 30_000
MOST_SPANNED_COLUMNS = 10
MOST_NUMBERED_ITEMS = 300

# lxml reads these characters, and then refuses to move text that holds one.
CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#0*(?:[1-8]|1[124-9]|2[0-9]|3[01]|6553[45])(?![0-9]);?"
    r"|&#x0*(?:[1-8bcef]|1[0-9a-f]|fff[ef])(?![0-9a-f]);?",
    re.IGNORECASE,
)
# Browsers read on after these tags, which some pages have too early. lxml does not.
END_OF_PAGE = re.compile(r"</(?:body|html)>", re.IGNORECASE)

UNSEEN = (
    "//head | //title | //script | //style | //template | //svg | //iframe | //select | //*[@hidden] "
    "| //*[@aria-hidden='true'] | //*[contains(translate(@style, ' ', ''), 'display:none')] "
    "| //img[not(@alt) or @alt='' or starts-with(@src, 'data:')]"
)
SURROUNDINGS = (
    "//nav | //noscript | //dialog "
    "| //*[self::footer or self::aside][not(ancestor::article | ancestor::main)] "
    "| //*[@role='navigation' or @role='banner' or @role='contentinfo' or @role='search']"
)
MAIN = "//main | //*[@role='main']"


def readable(html: str, url: str, *, markdown: bool, main_only: bool) -> str:
    """Returns a page's title and text. `markdown` keeps links and emphasis, and `main_only` drops the surroundings."""
    html = END_OF_PAGE.sub("", CONTROL.sub(" ", html))
    parser = lxml.html.HTMLParser()
    # The opening tag makes even an empty text a document, and one that declares an encoding acceptable.
    page = lxml.html.document_fromstring(f"<html>{html}", parser)
    title = " ".join((page.findtext(".//title") or "").split())[:300]
    page.make_links_absolute(url, handle_failures="discard")
    # The parser gives up on elements that are nested very deeply.
    cut = _limit(page) or bool(parser.error_log.filter_from_fatals())
    strip_attributes(page, "title")
    _drop(page, UNSEEN)
    if main_only:
        _drop(page, SURROUNDINGS)
        mains = page.xpath(MAIN)
        if len(mains) == 1 and mains[0].text_content().strip():
            page = mains[0]
    text = markdownify(
        lxml.html.tostring(page, encoding="unicode", with_tail=False),
        bs4_options="lxml",
        heading_style="ATX",
        bullets="-",
        escape_underscores=False,
        escape_asterisks=False,
        table_infer_header=True,
        strip=[] if markdown else ["a", "img", "b", "strong", "i", "em"],
    )
    text = re.sub(r"\n\s*\n", "\n\n", text).strip()
    parts = [title and f"Title: {title}", text, "[The rest of the page is left out.]" if cut else ""]
    return "\n\n".join(filter(None, parts)) if text else ""


def _limit(page: HtmlElement) -> bool:
    """Cuts a page down to what can be converted quickly, and says whether elements were dropped."""
    for cell in page.xpath(f"//*[@colspan > {MOST_SPANNED_COLUMNS}]"):
        cell.set("colspan", str(MOST_SPANNED_COLUMNS))
    for numbered in page.xpath(f"//ol[li[{MOST_NUMBERED_ITEMS + 1}]]"):
        numbered.tag = "ul"
    last = next(islice(page.iter(), MOST_ELEMENTS, None), None)
    if last is None:
        return False
    for element in (last, *last.iterancestors()):
        if (parent := element.getparent()) is not None:
            del parent[parent.index(element) + 1 :]
    return True


def _drop(page: HtmlElement, path: str) -> None:
    for element in page.xpath(path):
        # A page may hide all of itself, or its main part, until its scripts have run.
        if element.tag not in ("html", "body", "main"):
            element.drop_tree()
