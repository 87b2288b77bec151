"""The messages of a request, in either endpoint's spelling, and the files in them."""

import mimetypes
from base64 import b64decode
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel, BeforeValidator, WithJsonSchema, model_validator

from clawbus_common.bus.blobs import Blobs
from clawbus_common.events.channel import Attachment
from clawbus_common.runtime import images
from clawbus_common.text.i18n import tr, translatable

NO_CLIENT_TOOLS = translatable(
    "Client-side function tools are not supported: the agent runs its own tools. "
    "Leave them out, and offer yours to the agent as an MCP server (mcp.servers)."
)
TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
KINDS = {"picture": translatable("picture"), "voice": translatable("voice"), "file": translatable("file")}


@dataclass(frozen=True)
class Upload:
    """A file that came in a request, and is not stored yet."""

    attachment: Attachment
    data: bytes

    async def stored(self, blobs: Blobs, owner: str) -> Attachment:
        """Stores the bytes as a blob of `owner`, and returns the attachment that points to it."""
        return self.attachment.model_copy(update={"blob": await blobs.put(owner, self.data)})


def _part(raw: Any) -> str | Upload:
    """Reads one part of a message, in any spelling, as text or a file."""
    match raw:
        case {"type": kind, "text": str(text)} | {"type": kind, "refusal": str(text)} if kind in TEXT_PARTS:
            return text
        case {"type": "input_image" | "image_url", "image_url": str(url) | {"url": str(url)}}:
            return _upload("picture", url)
        case {"type": "file", "file": dict(file)}:
            return _part({**file, "type": "input_file"})
        case {"type": "input_file", "file_data": str(data)} | {"type": "input_file", "file_url": str(data)}:
            return _upload("file", data, raw.get("filename"))
        # OpenClaw's own spelling.
        case {"type": "input_image" | "input_file" as kind, "source": dict(source)}:
            data = str(source.get("data") or source.get("url") or "")
            if source.get("type") == "base64":
                data = f"data:{source.get('media_type') or ''};base64,{data}"
            return _upload("picture" if kind == "input_image" else "file", data, source.get("filename"))
        case {"type": "input_audio", "input_audio": {"data": str(data), "format": str(suffix)}}:
            return _upload("voice", data, f"recording.{suffix}")
        case {"file_id": str()}:
            raise ValueError(
                tr("there is no file store for a `file_id`. Send the file itself, as a data URL")
            )
    raise ValueError(
        tr(
            "a part must be text with `text`, an image with `image_url`, a file with `file_data`, or "
            "`input_audio`"
        )
    )


def _upload(kind: Literal["picture", "voice", "file"], given: str, name: object = None) -> Upload:
    """Decodes a data URL, or bare base64."""
    media_type, is_base64 = "", True
    if given[:5].lower() == "data:":
        head, _, given = given[5:].partition(",")
        media_type, is_base64 = head.partition(";")[0].lower(), head.lower().endswith(";base64")
    elif ":" in given[:32]:
        raise ValueError(
            tr("remote URLs are not fetched. Send a data URL, or write the address in the text for the agent")
        )
    data = unquote_to_bytes(given)
    if is_base64:
        try:
            data = b64decode(b"".join(data.split()), validate=True)
        except ValueError:
            raise ValueError(tr("the {kind} is not valid base64", kind=tr(KINDS[kind]))) from None
    if not data:
        raise ValueError(tr("the {kind} is empty", kind=tr(KINDS[kind])))
    name = str(name or f"{kind}{mimetypes.guess_extension(media_type) or ''}")[-255:]
    media_type = (media_type or mimetypes.guess_type(name)[0] or "application/octet-stream")[:255]
    if media_type in images.MEDIA_TYPES:
        kind = "picture"
    return Upload(Attachment(kind=kind, name=name, media_type=media_type), data)


def _parts(content: Any) -> Any:
    return [{"type": "text", "text": content or ""}] if isinstance(content, str | None) else content


def _described(kinds: tuple[str, ...], field: str, *types: str) -> dict[str, Any]:
    return {"properties": {"type": {"enum": kinds}, field: {"type": types}}, "required": ["type", field]}


PART_SCHEMA = {
    "type": "object",
    "description": "A picture or a file is a data URL, or base64.",
    "anyOf": [
        _described(TEXT_PARTS, "text", "string"),
        _described(TEXT_PARTS, "refusal", "string"),
        _described(("input_image", "image_url"), "image_url", "string", "object"),
        _described(("input_file",), "file_data", "string"),
        _described(("input_file",), "file_url", "string"),
        _described(("file",), "file", "object"),
        _described(("input_image", "input_file"), "source", "object"),
        _described(("input_audio",), "input_audio", "object"),
    ],
}


class RequestMessage(BaseModel):
    """One message of a request. Its content is text, or a list of parts."""

    role: Literal["user", "assistant", "system", "developer"]
    content: Annotated[
        list[Annotated[str | Upload, BeforeValidator(_part)]],
        BeforeValidator(_parts),
        WithJsonSchema({"type": ["string", "array", "null"], "items": PART_SCHEMA}),
    ] = []

    @model_validator(mode="before")
    @classmethod
    def _is_message(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        kind = str(raw.get("type") or "message")
        if (
            kind.startswith("function_call")
            or raw.get("role") in ("tool", "function")
            or raw.get("tool_calls")
        ):
            raise ValueError(tr(NO_CLIENT_TOOLS).rstrip(".。"))
        if kind == "reasoning":
            return {"role": "assistant"}
        if kind != "message":
            raise ValueError(
                tr("items of the type {kind!r} are not supported. Send messages", kind=kind[:40])
            )
        return raw

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.content if isinstance(part, str))

    @property
    def uploads(self) -> list[Upload]:
        return [part for part in self.content if isinstance(part, Upload)]
