"""What a model is shown of a server's result."""

import asyncio
import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.types import CallToolResult

from clawbus_runner.mcp_client import frames, messages
from clawbus_runner.mcp_client.results import output_of, readable
from tests.fakes.chunking import chunks_of
from tests.fakes.mcp_server import PIXEL, text


def shown(**result):
    return output_of(CallToolResult.model_validate(readable(result)))


@pytest.mark.parametrize(
    ("texts", "structured", "added"),
    [
        (["Found 1 order."], {"id": "订单7"}, '{"id": "订单7"}'),
        ([], {"id": 7}, '{"id": 7}'),
        ([], {"result": []}, '{"result": []}'),
        (['{\n "id": 7\n}'], {"id": 7}, ""),
        (["a", "b"], {"result": ["a", "b"]}, ""),
        (["5"], {"result": 5}, ""),
        (["a file"], {"content": "a file"}, ""),
        (["[1]"], {"ids": [1]}, ""),
        (["5"], {"left": 5}, '{"left": 5}'),
    ],
)
def test_structured_content_is_added_unless_the_text_repeats_it(texts, structured, added):
    output = shown(content=list(map(text, texts)), structuredContent=structured)
    assert (output.text, output.data) == ("\n".join(texts), added)


def test_every_kind_of_content_leaves_its_mark():
    table = {
        "uri": "file:///a.csv",
        "mimeType": "text/csv",
        "blob": base64.b64encode("名,1".encode()).decode(),
    }
    output = shown(
        content=[
            {"type": "resource", "resource": {"uri": "note://1", "text": "a note"}},
            {"type": "resource", "resource": table},
            {"type": "resource_link", "uri": "file:///b", "name": "b", "description": "the report"},
            {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
            {"type": "image", "data": "A", "mimeType": "image/png"},
            {"type": "image", "data": PIXEL, "mimeType": "image/jpg"},
            {"type": "video", "url": "https://example.com/v"},
        ]
    )
    assert output.images == (base64.b64decode(PIXEL),)
    assert output.text.splitlines() == [
        *("[note://1]", "a note", "[text/csv file:///a.csv]", "名,1", "[b](file:///b) the report"),
        "[audio/wav content of 3 bytes, which cannot be shown]",
        "[image/png content, which is damaged or cut]",
        '{"type": "video", "url": "https://example.com/v"}',
    ]


@given(st.lists(st.text("ab", min_size=1)), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 9))
def test_events_are_the_same_however_they_are_chunked(words, newline, size):
    async def split():
        return [frame.head async for frame in frames.frames(chunks_of(stream, size), frames.EVENT_END)]

    events = [f"id: 1{newline}data: {word}".encode() for word in words]
    stream = b"".join(event + 2 * newline.encode() for event in events)
    assert asyncio.run(split()) == events


@given(st.text('a"\\\n中😀 ', min_size=1, max_size=9), st.integers(0, 30), st.booleans(), st.booleans())
def test_a_result_cut_anywhere_keeps_its_start_its_id_and_its_verdict(unit, shift, escaped, sort):
    words = "start " + unit * 2000
    result = {"structuredContent": {"rows": [{"id": 1}]}, "content": [text(words)], "isError": True}
    frame = frames.Frame()
    frame.add(
        json.dumps(
            {"result": result, "jsonrpc": "2.0", "id": 9}, ensure_ascii=escaped, sort_keys=sort
        ).encode()
    )
    frame.tail = frame.tail[-300:]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(messages, "LARGEST_RESULT", 1000 + shift)
        read = messages._read(frame, False)
    output = shown(**read["result"])
    notice, kept = output.text.split("\n", 1)
    assert (read["id"], output.failed, output.data) == (9, True, '{"rows": [{"id": 1}]}')
    assert "was cut" in notice and kept.startswith("start ") and words.startswith(kept.rstrip("\ufffd"))
