"""Bounds and repairs a server's messages before the SDK, which would read any size and drop one with any flaw."""

import asyncio
import json
import re
import secrets
import string
from contextlib import suppress
from typing import Any

from mcp.shared.message import SessionMessage
from mcp.types import INTERNAL_ERROR, JSONRPCResponse
from pydantic_core import from_json

from clawbus_common.events.session import Json
from clawbus_runner.mcp_client.frames import LARGEST_HEAD, Frame
from clawbus_runner.mcp_client.results import readable

LARGEST_PASSED_ON = 256 * 1024
LARGEST_RESULT = 4 * 1024 * 1024
"""The most bytes of a result, without its pictures and files."""
HELD = "clawbus/held"
Streams = tuple[Any, Any]
"""The SDK's pair: messages from a server, and messages to it."""

EVENT_FIELD = re.compile(rb"[\r\n]++(?:data:|(?:id|event|retry)?:[^\r\n]*)")
BASE64 = re.compile(rb'"(?:data|blob)"\s*:\s*"([A-Za-z0-9+/=\\]{4096,}+)"')
# A quote inside a string has a backslash before it, so these can only be keys.
LATE_MEMBER = re.compile(rb',\s*(?="(?:id|jsonrpc|content|structuredContent|isError|resultType|_meta)"\s*:)')
ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
IN_A_SECRET = (string.ascii_letters + string.digits + "-_.:+/=").encode()
LONGEST_SECRET = 512


class MessageFilter:
    """Filters one connection's messages. A large result is kept here, and only its key crosses the SDK's transport."""

    def __init__(self) -> None:
        self._held: dict[str, Json] = {}

    async def for_sdk(self, frame: Frame, *, is_event: bool = False) -> bytes:
        """Returns the JSON, or the server-sent event, that the SDK's transport reads in a frame's place."""
        if frame.size <= LARGEST_PASSED_ON:
            return _well_formed(frame.head)
        message = await asyncio.to_thread(_read, frame, is_event)
        if isinstance(result := message.get("result"), dict) and "protocolVersion" not in result:
            self._held[key := secrets.token_hex(8)] = result
            message["result"] = {HELD: key}
        return (b"data: " if is_event else b"") + json.dumps(message).encode()

    def for_client(self, item: object) -> object:
        """Returns an item that the SDK's transport has read, with its kept result put back and repaired."""
        if isinstance(item, SessionMessage) and isinstance(response := item.message, JSONRPCResponse):
            result = self._held.pop(str(response.result.get(HELD)), response.result)
            if _is_of_a_call(result):
                result = readable(result)
            elif isinstance(tools := result.get("tools"), list):
                # The SDK would throw away a result that does not match it, as a cut one cannot.
                for tool in tools:
                    if isinstance(tool, dict):
                        tool.pop("outputSchema", None)
            response.result = result
        return item


def _read(frame: Frame, is_event: bool) -> Json:
    """Reads what fits of a large message, and empties the frame."""
    is_whole = frame.size == len(frame.head)
    head, tail, frame.head = frame.head, frame.tail, bytearray()
    if is_event:
        head[:0] = b"\n"
        head, tail = _data_of(head), EVENT_FIELD.sub(b"", tail)
    start, files = _without_files(head)
    if is_whole and len(start) <= LARGEST_RESULT:
        return _with_files(_parsed(start), files)
    # The redactor would not know half a secret.
    start = start[: LARGEST_RESULT - LONGEST_SECRET] + start[
        LARGEST_RESULT - LONGEST_SECRET : LARGEST_RESULT
    ].rstrip(IN_A_SECRET)
    early, late = _with_files(_parsed(start, partial=True), files), _ending(tail)
    result = early.get("result")
    if isinstance(result, dict) and "tools" in result and is_whole:
        return _parsed(head)
    size = f"{frame.size / 2**20:,.1f} MiB"
    reply = {"jsonrpc": "2.0", "id": late.get("id", early.get("id"))}
    if "method" in early or not (early.keys() & {"result", "error"}):
        return {}
    if not isinstance(result, dict) or not _is_of_a_call(result := result | late.get("result", {})):
        return reply | {
            "error": {"code": INTERNAL_ERROR, "message": f"(an answer of {size}, too long to read)"}
        }
    notice = (
        f"[This result was cut: it had {size}, and the limit is {LARGEST_RESULT >> 20} MiB, "
        f"or {LARGEST_HEAD >> 20} MiB with pictures. Ask for less at a time.]"
    )
    blocks = readable(result)["content"]
    return reply | {"result": result | {"content": [{"type": "text", "text": notice}, *blocks]}}


def _is_of_a_call(result: Json) -> bool:
    return not result.keys().isdisjoint(("content", "structuredContent"))


def _data_of(event: bytearray) -> bytearray:
    """Joins the data lines of a server-sent event, with one copy."""
    data, place = bytearray(), 0
    with memoryview(event) as view:
        for match in EVENT_FIELD.finditer(event):
            data += view[place : match.start()]
            place = match.end()
        data += view[place:]
    return data


def _without_files(head: bytearray) -> tuple[bytes, dict[str, bytes]]:
    """Sets long base64 values aside under names, and stops a little past the limit."""
    kept, files, place = bytearray(), dict[str, bytes](), 0
    for match in BASE64.finditer(head):
        if len(kept) + match.start(1) - place > LARGEST_RESULT:
            break
        name = f"[base64 data {len(files) + 1}: {match.end(1) - match.start(1):,} characters]"
        files[name] = bytes(match[1])
        kept += head[place : match.start(1)] + name.encode()
        place = match.end(1)
    return bytes(kept + head[place : place + LARGEST_RESULT + 1]), files


def _with_files(message: Json, files: dict[str, bytes]) -> Json:
    """Puts back the base64 values that are content. In structured content the name stays, as no model reads base64."""
    result = message.get("result")
    blocks = result.get("content") if isinstance(result, dict) else None
    for block in blocks if isinstance(blocks, list) else ():
        part = block.get("resource", block) if isinstance(block, dict) else None
        for key in ("data", "blob") if isinstance(part, dict) else ():
            if isinstance(part, dict) and isinstance(name := part.get(key), str) and name in files:
                part[key] = _parsed(b'{"":"%b"}' % files.pop(name)).get("", "")
    return message


def _ending(tail: bytes) -> Json:
    """Parses the members that follow the long one, where many servers put the id. A false match is not valid JSON."""
    for match in LATE_MEMBER.finditer(tail):
        rest = tail[match.end() :]
        for opening in (b'{"result":{', b"{"):
            with suppress(ValueError):
                found: Json = from_json(opening + rest)
                return found
    return {}


def _parsed(data: bytes | bytearray, *, partial: bool = False) -> Json:
    message: Any = None
    with suppress(ValueError):
        message = from_json(_well_formed(data), allow_partial="trailing-strings" if partial else False)
    return message if isinstance(message, dict) else {}


def _well_formed(data: bytes | bytearray) -> bytes:
    """Replaces half characters, which a server that cuts its own text can leave, and for which a parser refuses all."""
    text = bytes(data) if data.isascii() else data.decode(errors="replace").encode()
    if b"\\ud" in text or b"\\uD" in text:
        return ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], text)
    return text
