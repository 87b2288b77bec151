"""Turning HTML into text for a model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_runner.tools.builtin.web import WEB_FETCH, WEB_SEARCH
from clawbus_runner.web.readable import readable


def test_the_schemas_stay_small():
    assert len(json.dumps([WEB_FETCH.schema, WEB_SEARCH.schema])) < 650


@pytest.mark.parametrize("html", ["<ol>" + "<li>item" * 40_000, "<div>item" * 5000], ids=["wide", "deep"])
def test_a_page_with_too_many_elements_is_cut_with_a_notice(html):
    text = readable(html, "https://example.com/", markdown=True, main_only=True)
    assert "item" in text and text.endswith("[The rest of the page is left out.]")


PIECES = "<p> </p> <nav> </nav> <main> <ol> <li> <table> <tr> <td <a <img <base <html </html> <!-- --> > "


PIECES += "hidden href=' src= colspan=99 http://[ &#8; &#x1b &#0; \x01 \ufffe ' <script></script> <?xml"


@given(st.lists(st.sampled_from([*PIECES.split(), " "]) | st.text(max_size=3), max_size=40))
def test_no_markup_is_too_broken_to_read_the_text_before_it(pieces):
    html = f"<p>first words</p>{''.join(pieces)}"
    assert "first words" in readable(html, "https://example.com/", markdown=True, main_only=False)
