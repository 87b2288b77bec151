"""Turns what a server's tool returned into what the model is shown."""

import base64
import json
from contextlib import suppress
from typing import Any

from mcp.types import (
    AudioContent,
    BlobResourceContents,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)
from pydantic import TypeAdapter, ValidationError

from clawbus_common.events.session import Json
from clawbus_runner.tools.tool import Output

BLOCK: TypeAdapter[ContentBlock] = TypeAdapter(ContentBlock)
LONGEST_TEXT_FILE = 4 * 1024 * 1024


def readable(result: Json) -> Json:
    """Returns a result in which text replaces whatever the SDK would refuse it for, such as a new kind of content."""
    content = result.get("content") or []
    blocks = [_block(each) for each in (content if isinstance(content, list) else [content])]
    if not isinstance(structured := result.get("structuredContent"), dict | None):
        result = result | {"structuredContent": {"result": structured}}
    return result | {"content": blocks, "isError": result.get("isError") is True}


def _block(block: Any) -> Any:
    with suppress(ValidationError):
        if "type" in BLOCK.validate_python(block).model_fields_set:
            return block
    if isinstance(block, dict):
        block = block.get("text") or {key: block[key] for key in block if key not in ("data", "blob")}
    return {"type": "text", "text": block if isinstance(block, str) else _as_json(block)}


def output_of(result: CallToolResult) -> Output:
    """Returns a result's text, pictures and structured content as a tool's output."""
    texts, images = list[str](), list[bytes]()
    for block in result.content:
        match part := block.resource if isinstance(block, EmbeddedResource) else block:
            case TextContent():
                texts.append(part.text)
            case TextResourceContents():
                texts.append(f"[{part.uri}]\n{part.text}")
            case ResourceLink():
                about = (part.title, part.mime_type, part.description)
                texts.append(" ".join(filter(None, (f"[{part.name}]({part.uri})", *about))))
            case ImageContent() | AudioContent() | BlobResourceContents():
                shown = _file(part)
                images.append(shown) if isinstance(shown, bytes) else texts.append(shown)
    structured = result.structured_content
    is_news = structured is not None and not _repeats(structured, texts)
    return Output(
        "\n".join(texts), tuple(images), failed=result.is_error, data=_as_json(structured) if is_news else ""
    )


def _file(part: ImageContent | AudioContent | BlobResourceContents) -> bytes | str:
    """Returns a picture's bytes, or else a file's text, or else a note of what it is."""
    kind = (part.mime_type or "binary").lower()
    name, encoded = (f" {part.uri}", part.blob) if isinstance(part, BlobResourceContents) else ("", part.data)
    try:
        data = base64.b64decode(encoded.rpartition("base64,")[2])
    except ValueError:
        return f"[{kind} content{name}, which is damaged or cut]"
    if kind.startswith("image/") and "svg" not in kind:
        return data
    if not isinstance(part, AudioContent) and len(data) <= LONGEST_TEXT_FILE and b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return f"[{kind}{name}]\n{data.decode()}"
    return f"[{kind} content{name} of {len(data):,} bytes, which cannot be shown]"


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Says whether the text repeats the structured content, as many servers' does, perhaps without a wrapping key."""
    values = []
    for text in texts:
        try:
            values.append(json.loads(text))
        except (ValueError, RecursionError):
            values.append(text)
    if texts and isinstance(structured, dict) and len(structured) == 1:
        ((key, inner),) = structured.items()
        is_wrapper = key in ("result", "content") or isinstance(inner, dict | list)
        if is_wrapper and (
            inner in texts or inner in values or (key == "result" and inner in (texts, values))
        ):
            return True
    return structured in values


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
