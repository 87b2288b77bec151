"""A device's WebSocket: JSON in text frames, and one Opus packet in each binary frame."""

import json
import struct
import uuid
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

from clawbus_common.text.i18n import tr

LARGEST_FRAME = 64 * 1024
HEADERS = {2: struct.Struct(">HHIII"), 3: struct.Struct(">BBH")}
FRAMINGS = (1, *HEADERS)
OPUS = 0
LONGEST_REASON_BYTES = 120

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
    """Puts an Opus packet into a binary frame of this protocol version."""
    if framing == 1:
        return packet
    fields = (framing, OPUS, 0, milliseconds % 2**32) if framing == 2 else (OPUS, 0)
    return HEADERS[framing].pack(*fields, len(packet)) + packet


def unwrap(framing: int, data: bytes) -> bytes:
    """Takes the Opus packet out of a binary frame."""
    if framing == 1:
        return data
    header = HEADERS[framing]
    if len(data) >= header.size:
        fields, packet = header.unpack_from(data), data[header.size :]
        if fields[1 if framing == 2 else 0] == OPUS and fields[-1] == len(packet):
            return packet
    raise Hangup(
        MALFORMED,
        tr("A binary frame does not have the header of protocol version {framing}.", framing=framing),
    )


class Wire:
    """Sends and receives the frames of xiaozhi's protocol."""

    def __init__(self, socket: WebSocket) -> None:
        self.framing = 1
        self._socket = socket
        self._session_id = uuid.uuid4().hex

    async def receive(self) -> Frame | bytes:
        """Returns the next text frame or Opus packet. Raises `Hangup` for a bad one."""
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        text, data = message.get("text"), message.get("bytes") or b""
        if len(text or data) > LARGEST_FRAME:
            raise Hangup(TOO_LARGE, tr("A frame may have up to {limit} KiB.", limit=LARGEST_FRAME // 1024))
        if text is None:
            return unwrap(self.framing, data)
        try:
            return Frame.model_validate_json(text)
        except ValidationError as error:
            place = error.errors()[0]["loc"]
            if place:
                raise Hangup(MALFORMED, tr("A text frame has no valid `{field}`.", field=place[0])) from None
            raise Hangup(MALFORMED, tr("A text frame is not a JSON object.")) from None

    async def send(self, kind: str, **fields: Any) -> None:
        text = json.dumps({"type": kind, "session_id": self._session_id, **fields}, ensure_ascii=False)
        await self._send(text=text)

    async def send_audio(self, packet: bytes, milliseconds: int) -> None:
        await self._send(bytes=wrap(self.framing, packet, milliseconds))

    async def alert(self, message: str) -> None:
        """Shows a problem on the device's display."""
        await self.send("alert", status="Clawbus", message=message[:500], emotion="sad")

    async def hang_up(self, hangup: Hangup) -> None:
        if hangup.code != NORMAL:
            await self.alert(str(hangup))
        reason = str(hangup).encode()[:LONGEST_REASON_BYTES].decode(errors="ignore")
        await self._send(type="websocket.close", code=hangup.code, reason=reason)

    async def _send(self, **message: Any) -> None:
        try:
            await self._socket.send({"type": "websocket.send", **message})
        except RuntimeError:  # How Starlette and uvicorn say that the socket has closed already.
            raise WebSocketDisconnect from None
