"""A device's WebSocket: JSON in text frames, and one Opus packet in each binary frame."""

import json
import struct
import uuid
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

LARGEST_FRAME = 64 * 1024
HEADERS = {2: struct.Struct(">HHIII"), 3: struct.Struct(">BBH")}
FRAMINGS = (1, *HEADERS)
OPUS = 0

NORMAL, MALFORMED, NOT_ALLOWED, TOO_LARGE = 1000, 1007, 1008, 1009


class Hangup(Exception):
    """Ends the connection, and tells the device why."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class Frame(BaseModel):
    """What we use of the device's text frames."""

    type: str
    state: str | None = None
    mode: str | None = None
    text: str | None = None
    version: int | None = None
    features: dict[str, Any] | None = None
    audio_params: dict[str, Any] | None = None
    payload: dict[str, Any] | None = None


def wrap(framing: int, packet: bytes, milliseconds: int) -> bytes:
    if framing == 1:
        return packet
    fields = (framing, OPUS, 0, milliseconds % 2**32) if framing == 2 else (OPUS, 0)
    return HEADERS[framing].pack(*fields, len(packet)) + packet


def unwrap(framing: int, data: bytes) -> bytes:
    if framing == 1:
        return data
    header = HEADERS[framing]
    if len(data) >= header.size:
        fields, packet = header.unpack_from(data), data[header.size :]
        if fields[1 if framing == 2 else 0] == OPUS and fields[-1] == len(packet):
            return packet
    raise Hangup(MALFORMED, f"A binary frame does not have the header of protocol version {framing}.")


class Wire:
    def __init__(self, socket: WebSocket) -> None:
        self.framing = 1
        self._socket = socket
        self._session_id = uuid.uuid4().hex

    async def receive(self) -> Frame | bytes:
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        text, data = message.get("text"), message.get("bytes") or b""
        if len(text or data) > LARGEST_FRAME:
            raise Hangup(TOO_LARGE, f"A frame may have up to {LARGEST_FRAME // 1024} KiB.")
        if text is None:
            return unwrap(self.framing, data)
        try:
            return Frame.model_validate_json(text)
        except ValidationError as error:
            place = error.errors()[0]["loc"]
            problem = f"has no valid `{place[0]}`" if place else "is not a JSON object"
            raise Hangup(MALFORMED, f"A text frame {problem}.") from None

    async def send(self, kind: str, **fields: Any) -> None:
        text = json.dumps({"type": kind, "session_id": self._session_id, **fields}, ensure_ascii=False)
        await self._send(text=text)

    async def send_audio(self, packet: bytes, milliseconds: int) -> None:
        await self._send(bytes=wrap(self.framing, packet, milliseconds))

    async def alert(self, message: str) -> None:
        await self.send("alert", status="Clawbus", message=message[:500], emotion="sad")

    async def hang_up(self, hangup: Hangup) -> None:
        if hangup.code != NORMAL:
            await self.alert(str(hangup))
        await self._send(type="websocket.close", code=hangup.code, reason=str(hangup)[:120])

    async def _send(self, **message: Any) -> None:
        try:
            await self._socket.send({"type": "websocket.send", **message})
        except RuntimeError:  # How Starlette and uvicorn say that the socket has closed already.
            raise WebSocketDisconnect from None
