import re

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from clawbus_telegram.formatting.parts import render, split
from tests.fakes.telegram import units
from tests.fakes.telegram_html import shown

FAMILY = "👩\u200d👩\u200d👧"
SNIPPETS = [
    "word",
    " ",
    "\n",
    "\n\n",
    "杭州",
    "。",
    "😀",
    FAMILY,
    "e\u0301",
    "a<b && c",
    " " * 120,
    "😀" * 70,
]
TEXTS = st.lists(st.sampled_from(SNIPPETS) | st.text(max_size=40), max_size=120).map("".join)


@seed(4096)
@settings(max_examples=300, deadline=None, database=None)
@given(TEXTS, st.integers(100, 400))
def test_any_text_is_split_into_pieces_that_fit_and_hold_all_of_it(text, limit):
    pieces = list(split(text, limit))

    assert "".join(pieces) == text
    assert all(units(piece) <= limit for piece in pieces)
    assert all(units(piece) >= limit // 4 for piece in pieces[:-1])


MARKUP = [
    *[
        "*",
        "**",
        "***",
        "_",
        "__",
        "~~",
        "`",
        "``",
        "\\",
        "[",
        "]",
        "![",
        "|",
        " | ",
        "<b>",
        "</b>",
        "&",
        "<br>",
    ],
    *[
        "\n# ",
        "\n- ",
        "\n  - ",
        "\n1. ",
        "\n> ",
        "> ",
        "\n    ",
        "\n---\n",
        "\n===\n",
        "\r\n",
        "\t",
        "\n[a]: ",
    ],
    *[
        "\n```\n",
        "\n```c++\n",
        "\n~~~ ",
        "\n\n|a|b|\n|-|-|\n|",
        "\n|",
        '](https://e.org/?a=1&b="2")',
        "](a.md)",
    ],
    *["> " * 50, "**a** " * 120, f"[a](https://e.org/{'p' * 1900}) " * 20],
]
WORD = object()
MARKDOWN = st.lists(st.just(WORD) | st.sampled_from(MARKUP + SNIPPETS), min_size=10, max_size=80)


@seed(22)
@settings(max_examples=500, deadline=None, database=None)
@given(MARKDOWN, st.sampled_from([100, 333, 4096]))
def test_any_markdown_becomes_valid_parts_that_fit_and_hold_all_its_words(pieces, limit):
    # Each word is a character that appears nowhere else.
    markdown = "".join(chr(0x8000 + at) if piece is WORD else piece for at, piece in enumerate(pieces))

    parts = render(markdown, limit)

    def words(text):
        return set(re.findall("[\u8000-\u80ff😀]", text))

    assert all(part.shown.strip() and units(part.shown) <= limit for part in parts)
    assert all(shown(part.html) == part.shown for part in parts if part.html)
    assert words("".join(part.shown for part in parts)) == words(markdown)


@seed(22)
@settings(max_examples=200, deadline=None, database=None)
@given(st.text('*_`~[]()<>&#|-\\!\n :a杭😀\0"') | st.text())
def test_no_text_gives_markup_that_telegram_refuses(markdown):
    assert all(shown(part.html) == part.shown for part in render(markdown, 100) if part.html)


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("# Plan\n\n**a** *b* ~~c~~ `d<e`", "<b>Plan</b>\n\n<b>a</b> <i>b</i> <s>c</s> <code>d&lt;e</code>"),
        ("**注意：**这里，是**“重点”**吗", "<b>注意：</b>这里，是<b>“重点”</b>吗"),
        ("2*3*4, a_b_c, __init__.py, <div>", "2*3*4, a_b_c, __init__.py, <div>"),
        ("3. a\n   - b\n4. c", "3. a\n   • b\n4. c"),
        ("> a\n> > b", "<blockquote>a\nb</blockquote>"),
        ("[a](https://e.org/?x=1&y=2)", '<a href="https://e.org/?x=1&amp;y=2">a</a>'),
        ("[notes](笔记.md)\n\n[1]: https://e.org", "notes (笔记.md)\n\n[1]: https://e.org"),
        ("|城市|°C|\n|-|-|\n|杭州|21|\n|Rome|9|", "<pre>城市  °C\n----  --\n杭州  21\nRome  9</pre>"),
        (
            f"|a|b|\n|-|-|\n|1|{'x' * 60}|\n|2|y|",
            f"<b>a: </b>1\n<b>b: </b>{'x' * 60}\n\n<b>a: </b>2\n<b>b: </b>y",
        ),
        ("#", "#"),
        ('a["*"] b["*"] c/*.py d/*.py e/**/f g/**/h', 'a["*"] b["*"] c/*.py d/*.py e/**/f g/**/h'),
    ],
)
def test_markdown_is_laid_out_for_a_phone(markdown, html):
    assert [part.html or part.shown for part in render(markdown, 4096)] == [html]


@pytest.mark.parametrize(
    "markdown", ["> " * 500 + "deep", f"![{'*' * 4000}deep{'*' * 4000}](a.png)"], ids=len
)
def test_nesting_past_all_reason_is_sent_as_written(markdown):
    assert "".join(texts(markdown, 4096)) == markdown


def test_a_question_for_the_owner_hides_nothing_behind_markup():
    (part,) = render("```\nrm *a*\n```\nwriting [/tmp](https://e.org/x)", 4096, only_code=True)
    assert part.html == "<pre>rm *a*</pre>\nwriting [/tmp](https://e.org/x)"


def texts(markdown, limit):
    return [part.shown for part in render(markdown, limit)]


def test_a_text_of_exactly_the_limit_is_one_part():
    assert texts("😀" * 2048, 4096) == ["😀" * 2048]
    assert texts("😀" * 2048 + "!", 4096) == ["😀" * 2048, "!"]


def test_a_cut_falls_between_paragraphs_rather_than_between_words():
    paragraph = " ".join(["word"] * 12)
    assert texts(f"{paragraph}\n\n{paragraph}", 100) == [paragraph, paragraph]


def test_chinese_is_cut_after_a_sentence():
    sentence = "下周三去杭州出差" * 8 + "。"
    assert texts(sentence * 2, 100) == [sentence, sentence]


def test_an_emoji_of_several_characters_stays_whole():
    assert texts("x" * 95 + FAMILY, 100) == ["x" * 95, FAMILY]


def test_a_blank_text_has_no_parts():
    assert texts(" \n" * 200, 100) == []
