"""What a model is told of each kind of Telegram message."""

import pytest
from aiogram.types import RichMessage
from hypothesis import given
from hypothesis import strategies as st

from clawbus_telegram.api.bot_api import User, parse_update
from clawbus_telegram.inbound.incoming import received

ME = User(id=9, is_bot=True, first_name="Claw", username="claw_bot")
ANN = {"id": 5, "is_bot": False, "first_name": "Ann"}
ORIGIN = {"type": "user", "date": 1, "sender_user": ANN}


def message(**fields):
    return {"message_id": 1, "date": 1, "chat": {"id": 5, "type": "private"}, "from": ANN, **fields}


def heard(kind="message", **fields):
    return received(1, parse_update({"update_id": 1, kind: message(**fields)}).message, "default", ME)


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def rich(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


def cell(text, **more):
    return {"text": text, "align": "left", "valign": "top", **more}


def test_a_rich_message_is_read_as_markdown():
    link = {"type": "url", "text": "the map", "url": "https://example.com/m"}
    fields = rich(
        {"type": "heading", "size": 2, "text": "行程"},
        paragraph("See ", {"type": "bold", "text": [link, " now"]}, {"type": "strikethrough", "text": "9"}),
        {
            "type": "list",
            "items": [
                {"label": "1.", "blocks": [paragraph("tickets")], "has_checkbox": True, "is_checked": True},
                {"label": "2.", "blocks": [paragraph("hotel")]},
            ],
        },
        {
            "type": "table",
            "caption": "Costs",
            "cells": [
                [cell("Day", is_header=True), cell("Yuan", is_header=True)],
                [cell("Mon", rowspan=2), cell("10")],
                [cell("20")],
            ],
        },
        {"type": "blockquote", "blocks": [paragraph("Go early")], "credit": "Li"},
        {"type": "details", "summary": "More", "blocks": [{"type": "pre", "language": "sh", "text": "ls"}]},
        {"type": "mathematical_expression", "expression": "x^2"},
        {"type": "buttons", "buttons": [{"text": "Book", "url": "https://example.com/b"}]},
    )
    RichMessage.model_validate(fields["rich_message"])

    assert heard(**fields).text.split("\n\n") == [
        "## 行程",
        "See the map (https://example.com/m) now~~9~~",
        "1. [x] tickets\n2. hotel",
        "Costs\n| Day | Yuan |\n|---|---|\n| Mon | 10 |\n|  | 20 |",
        "> Go early\n> Li",
        "More\n```sh\nls\n```",
        "$x^2$",
        "Book (https://example.com/b)",
    ]


def test_a_rich_message_is_read_when_it_is_quoted_forwarded_or_edited():
    long = "字" * 6000 + " the end"
    fields = rich(paragraph(long))

    assert heard(text="why?", reply_to_message=message(**fields)).quoted == f"[in reply to Ann]\n> {long}"
    assert heard(forward_origin=ORIGIN, **fields).text == f"[forwarded from Ann]\n> {long}"
    assert heard("edited_message", **fields).text.endswith(long)


def nested(kinds, leaves, child):
    return st.recursive(
        leaves,
        lambda inner: st.builds(
            lambda kind, parts: (
                {"type": kind, child: [n for n, _ in parts]},
                [w for _, ws in parts for w in ws],
            ),
            st.sampled_from(kinds),
            st.lists(inner, min_size=1, max_size=3),
        ),
        max_leaves=6,
    )


WORDS = st.text("ab行{}", min_size=1, max_size=5).map(lambda word: (word, [word]))
SPANS = nested(["bold", "spoiler", "subscript", "of_a_later_version"], WORDS, "text")
PARAGRAPHS = SPANS.map(lambda span: (paragraph(span[0]), span[1]))


@given(nested(["blockquote", "details", "collage", "of_a_later_version"], PARAGRAPHS, "blocks"))
def test_every_word_of_a_rich_message_is_read_in_order_even_in_unknown_blocks(case):
    block, words = case

    assert "".join(filter("ab行{}".__contains__, heard(**rich(block)).text)) == "".join(words)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"checklist": {"title": "Trip", "tasks": [{"id": 1, "text": "pack", "completion_date": 5}]}},
            "a checklist: Trip\n- [x] pack",
        ),
        (
            {
                "poll": {
                    "question": "When?",
                    "options": [{"text": "Mon"}, {"text": "Tue"}],
                    "description": "Lunch",
                }
            },
            "a poll: When? (Mon / Tue), Lunch",
        ),
        ({"game": {"title": "Go", "description": "A board game", "photo": []}}, "a game: Go, A board game"),
        (
            {"invoice": {"title": "Tea", "description": "Green", "currency": "CNY", "total_amount": 900}},
            "an invoice: Tea, Green, 900 in the smallest unit of CNY",
        ),
        (
            {"contact": {"first_name": "Li", "phone_number": "1", "vcard": "EMAIL:l@example.com"}},
            "l@example.com",
        ),
        ({"web_app_data": {"data": "seat 4", "button_text": "Pick"}}, "Pick, seat 4"),
        ({"story": {"chat": {"id": 5, "type": "private"}, "id": 1}}, "a story"),
        ({"text": "Look", "link_preview_options": {"url": "https://example.com/p"}}, "https://example.com/p"),
        (
            {
                "text": "Sale",
                "reply_markup": {"inline_keyboard": [[{"text": "Buy", "url": "https://example.com"}]]},
            },
            "Buy (https://example.com)",
        ),
    ],
)
def test_other_kinds_give_their_words_in_quotations_too(fields, words):
    assert words in heard(**fields).text
    assert words in heard(text="and this?", reply_to_message=message(**fields)).quoted.replace("\n> ", "\n")


def test_a_reply_to_another_chats_message_shows_what_telegram_gives_of_it():
    other = {"origin": ORIGIN, "location": {"latitude": 1.5, "longitude": 2.5}}

    assert heard(text="how far?", external_reply=other).quoted == (
        "[in reply to Ann]\n> [sent a location: latitude 1.5, longitude 2.5]"
    )


def test_an_odd_field_in_a_quoted_message_does_not_cost_its_words():
    assert heard(text="?", reply_to_message=message(text="kept", gift=7)).quoted.endswith("> kept")
