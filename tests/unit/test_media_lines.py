import random

import pytest

from clawbus_common.history.scratch_files import without_scratch
from clawbus_common.text.media_lines import split_media, without_media
from clawbus_common.text.silence import safe_to_show


@pytest.mark.parametrize(
    ("line", "paths"),
    [
        ("MEDIA:report.pdf", ["report.pdf"]),
        ("  MEDIA: ./out/a.png \r", ["./out/a.png"]),
        ("MEDIA:我的 报告.docx", ["我的 报告.docx"]),
        ('MEDIA:"/a b/c.png"', ["/a b/c.png"]),
        ("MEDIA:`~/c.png`", ["~/c.png"]),
        ("MEDIA:file:///a%20b/c.png", ["/a b/c.png"]),
        ("MEDIA:/a.png, ./b.png", ["/a.png", "./b.png"]),
        ("MEDIA:site", ["site"]),
        ("Media: /a.png", ["/a.png"]),
        ("Media: chart.png", ["chart.png"]),
    ],
)
def test_a_line_names_its_files_and_is_not_shown(line, paths):
    named = split_media(f"Before.\n\n{line}\n\nAfter.")
    assert (named.text, list(named.paths)) == ("Before.\n\nAfter.", paths)


@pytest.mark.parametrize(
    "text",
    [
        "Write MEDIA:a.png to send a file.",
        "`MEDIA:a.png`",
        "> MEDIA:a.png",
        "    MEDIA:a.png",
        "```\nMEDIA:a.png\n```\n",
        "~~~text\n```\nMEDIA:a.png",
        "````\n```\nMEDIA:a.png\n````",
        "- ```\n  MEDIA:a.png\n  ```",
        "```\n- ```\nMEDIA:a.png\n```",
        "```\n    ```\nMEDIA:a.png\n```",
        "Media: TV/radio",
        "Media: example.com",
        "MEDIA: the press was there",
        "MEDIA:",
    ],
)
def test_a_quotation_or_prose_names_nothing(text):
    named = split_media(text)
    assert (named.text, named.paths) == (text, ())


def test_a_web_address_stays_for_the_reader():
    named = split_media("Look:\nMEDIA:https://example.org/a.png")
    assert (named.text, named.paths) == ("Look:\nhttps://example.org/a.png", ())


def test_the_voice_tag_is_taken_out():
    named = split_media("[[audio_as_voice]]\nMEDIA:a.mp3")
    assert (named.text, named.paths, named.as_voice) == ("", ("a.mp3",), True)


def test_every_draft_begins_the_final_text():
    lines = [
        "Hello there.",
        "MEDIA:a.png",
        " MEDIA: `b c.pdf`",
        "",
        "```",
        "Medium",
        "MEDIA: the press",
        "[[audio_as_voice]]",
    ]
    chance = random.Random(1)
    for _ in range(300):
        text = "\n".join(chance.choices(lines, k=5))
        final = split_media(text).text
        for end in range(len(text) + 1):
            assert final.startswith(safe_to_show(without_media(text[:end]))), (text, end)


@pytest.mark.parametrize(
    ("made", "commands", "results"),
    [
        (["report.md", "run.log", "scratch.txt", "tmp/part.md", "data.json"], [], ["report.md"]),
        (["plot.py", "chart.png", "raw_data.csv"], ["python plot.py"], ["chart.png"]),
        (["backup.sh", "nohup.out"], ["bash backup.sh"], ["backup.sh"]),
        (
            ["index.html", "app.js", "data.json", "logo.png"],
            [],
            ["index.html", "app.js", "data.json", "logo.png"],
        ),
        (["Cooking from scratch.md", "notes.tmp"], [], ["Cooking from scratch.md"]),
        (["training-log.xlsx"], [], ["training-log.xlsx"]),
        (["debug.txt", "build.log"], [], []),
    ],
)
def test_results_are_told_from_scratch_files(made, commands, results):
    assert without_scratch(made, commands) == results
