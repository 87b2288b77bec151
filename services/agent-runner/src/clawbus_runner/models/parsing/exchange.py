"""Reads a provider's HTTP response on its way to litellm.

litellm drops an error's code and details, replaces the reason why an answer ended, and cannot read some
of what OpenAI-style servers send. So the first two are noted here, and the last is put into the usual form.
"""

import json
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import httpx

from clawbus_common.events.session import Json
from clawbus_runner.models.parsing.usage import with_whole_counts

LONGEST_ERROR_BYTES = 65_536
ERROR_FIELDS = ("error", "base_resp", "code", "msg")
ENCODING_HEADERS = ("content-encoding", "content-length", "transfer-encoding")


@dataclass
class Exchange:
    """What one HTTP request to a provider brought back, as seen before litellm reads it."""

    streamed: bool = False
    status: int | None = None
    """`None` until the provider has answered."""
    headers: Mapping[str, str] = field(default_factory=dict)
    error: Any = None
    """An error's body, parsed if it is JSON."""
    failure: Exception | None = None
    """Why no response came."""
    ending: str | None = None
    """Why the answer ended, in the provider's word."""
    refusal: str = ""
    is_gemini: bool = False
    """The answer came in Gemini's format."""
    gemini_text: str = ""
    """The text of an answer that was not streamed. litellm drops it if the answer was then blocked."""

    def watch(self, response: httpx.Response) -> httpx.Response:
        """Notes a response's status and headers, and returns a copy whose body is inspected as it is read."""
        self.status, self.headers = response.status_code, response.headers
        self.error, self.ending, self.refusal = None, None, ""
        if "amazon.eventstream" in response.headers.get("content-type", ""):
            return response
        headers = [pair for pair in response.headers.raw if pair[0].decode().lower() not in ENCODING_HEADERS]
        return httpx.Response(response.status_code, headers=headers, stream=_InspectedBody(self, response))

    def read(self, data: bytes) -> bytes:
        """Takes a whole body or one event's data, and gives what litellm should see."""
        with suppress(ValueError, TypeError, AttributeError, LookupError, RecursionError):
            payload = json.loads(data)
            self._note(payload)
            changes = [_normalise(choice, self.streamed) for choice in payload.get("choices") or ()]
            if _repair_usage(payload.get("response") or payload) or any(changes):
                return json.dumps(payload).encode()
        return data

    def _note(self, payload: Json) -> None:
        # Responses wraps its events, and MiniMax reports an error beside a status of 200.
        payload = payload.get("response") or payload
        first = (payload.get("choices") or payload.get("candidates") or [{}])[0]
        self.is_gemini = self.is_gemini or "candidates" in payload
        if (
            payload.get("error")
            or first.get("error")
            or (payload.get("base_resp") or {}).get("status_code")
            or (not first and payload.get("code") and payload.get("msg"))
        ):
            self.error = first.get("error") or {k: v for k, v in payload.items() if k in ERROR_FIELDS}
        delta = payload.get("delta")
        self.ending = (
            first.get("finish_reason")
            or first.get("finishReason")
            or (delta if isinstance(delta, dict) else payload).get("stop_reason")
            or (payload.get("incomplete_details") or {}).get("reason")
            or ("content_filter" if (payload.get("promptFeedback") or {}).get("blockReason") else None)
            or self.ending
        )
        if self.ending and not self.streamed:
            said = (first.get("content") or {}).get("parts") or ()
            self.gemini_text = "".join(part.get("text", "") for part in said if not part.get("thought"))
        parts = [part for item in payload.get("output") or () for part in item.get("content") or ()]
        for part in (first.get("delta") or first.get("message") or {}, *parts):
            self.refusal += part.get("refusal") or ""


current: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


@contextmanager
def recording(exchange: Exchange) -> Iterator[None]:
    """Has the requests that are made inside the block noted in `exchange`."""
    token = current.set(exchange)
    try:
        yield
    finally:
        current.reset(token)


class _InspectedBody(httpx.AsyncByteStream):
    """A response's body that passes through `Exchange.read`, whole or event by event."""

    def __init__(self, exchange: Exchange, response: httpx.Response) -> None:
        self._exchange = exchange
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        exchange, response = self._exchange, self._response
        if not response.is_success:
            body = await response.aread()
            exchange.error = body[:LONGEST_ERROR_BYTES].decode(errors="replace")
            with suppress(ValueError, RecursionError):
                exchange.error = json.loads(exchange.error)
            yield body
        elif not exchange.streamed:
            yield exchange.read(await response.aread())
        else:
            pending = bytearray()
            async for data in response.aiter_bytes():
                pending += data
                if b"\n" in data:
                    *lines, pending = pending.split(b"\n")
                    for line in lines:
                        yield self._line(bytes(line)) + b"\n"
            yield self._line(bytes(pending))

    def _line(self, line: bytes) -> bytes:
        data = line.removeprefix(b"data:").lstrip()
        return line[: len(line) - len(data)] + self._exchange.read(data) if data.startswith(b"{") else line

    async def aclose(self) -> None:
        await self._response.aclose()


def _normalise(choice: Json, streamed: bool) -> bool:
    """Puts one of OpenAI's choices into the usual form, and says whether that changed it."""
    message = choice.get("delta") or choice.get("message") or {}
    changes: Json = {}
    # Mistral sends a list of blocks while it thinks, and plain text afterwards.
    if isinstance(blocks := message.get("content"), list | dict):
        changes["content"] = _text_of(blocks)
        if thinking := _text_of(blocks, "thinking"):
            changes["reasoning_content"] = thinking
    if message.get("function_call") and not message.get("tool_calls"):
        changes |= {"tool_calls": [{"function": message["function_call"]}], "function_call": None}
    calls = changes.get("tool_calls") or message.get("tool_calls")
    if calls and (usual := [_normalised_call(call, streamed) for call in calls]) != calls:
        changes["tool_calls"] = usual
    message |= changes
    required: Json = {} if streamed else {"index": 0, "finish_reason": "stop"}
    missing = {key: value for key, value in required.items() if choice.get(key) is None}
    choice |= missing
    return bool(changes or missing)


def _repair_usage(answer: Json) -> bool:
    """Makes the token counts whole numbers, and says whether that changed any.

    litellm would throw a whole answer away for one count that is not.
    """
    given = answer.get("usage")
    if given is None or not ("choices" in answer or "output" in answer):
        return False
    answer["usage"] = with_whole_counts(given)
    return bool(answer["usage"] != given)


def _normalised_call(call: Json, streamed: bool) -> Json:
    function = dict(call.get("function") or {})
    if not isinstance(function.get("arguments"), str):
        given = function.get("arguments")
        function["arguments"] = "" if given is None else json.dumps(given, ensure_ascii=False)
    usual = call | {"function": function}
    if isinstance(call.get("id"), int):
        usual["id"] = str(call["id"])
    if streamed and not isinstance(call.get("index"), int):
        usual["index"] = int(call.get("index") or 0)
    return usual


def _text_of(blocks: Any, kind: str = "text") -> str:
    if isinstance(blocks, list):
        return "".join(_text_of(block, kind) for block in blocks)
    if isinstance(blocks, dict):
        return _text_of(blocks.get(kind))
    return blocks if isinstance(blocks, str) and kind == "text" else ""
