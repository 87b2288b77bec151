"""Turns what a server's tool returned into what the model is shown."""

import base64
import json

from mcp.types import (
    BlobResourceContents,
    CallToolResult,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from clawbus_common.images import MEDIA_TYPES
from clawbus_runner.tools.tool import Output


def output_of(result: CallToolResult) -> Output:
    texts, images = [], []
    for block in result.content:
        match part := block.resource if isinstance(block, EmbeddedResource) else block:
            case TextContent() | TextResourceContents():
                texts.append(part.text)
            case ImageContent(data=data) | BlobResourceContents(blob=data) if part.mime_type in MEDIA_TYPES:
                images.append(base64.b64decode(data))
            case ResourceLink():
                texts.append(f"[{part.name}]({part.uri})")
            case _:
                texts.append(f"[{part.mime_type or 'Binary'} content, which cannot be shown]")
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return Output("\n".join(texts), tuple(images), failed=result.is_error)
