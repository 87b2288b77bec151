"""A turn as the Responses API shows it: whole, and as events."""

from collections.abc import Iterable, Iterator
from itertools import count

from clawbus_bridge.openai_api.streaming import Json
from clawbus_bridge.openai_api.turns import FAILURES, Sent
from clawbus_common.events.channel import ReplyReady


def response(sent: Sent, reply: ReplyReady | None) -> Json:
    message, details = sent.message, sent.message.details
    own = details.get("metadata")
    shape: Json = {
        "id": message.id,
        "object": "response",
        "created_at": sent.created,
        "status": "in_progress",
        "background": bool(details.get("background")),
        "error": None,
        "incomplete_details": None,
        "instructions": message.options.instructions,
        "model": details.get("model"),
        "output": [],
        "parallel_tool_calls": True,
        "previous_response_id": details.get("previous_response_id"),
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
        "metadata": {
            **(own if isinstance(own, dict) else {}),
            "session_key": (reply and reply.session_key) or message.session_key,
            "answered_by": (reply and reply.model) or "",
            "approval": (reply and reply.approval) or "",
        },
    }
    if reply is None:
        return shape
    usage = reply.usage
    shape["usage"] = {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
    if reply.failure == "stopped":
        return shape | {"status": "cancelled"}
    if reply.failure:
        # Typed clients take only OpenAI's own codes here.
        code = "invalid_prompt" if reply.failure == "refused" else "server_error"
        error = {"code": code, "type": FAILURES[reply.failure][1], "message": reply.text}
        return shape | {"status": "failed", "error": error}
    return shape | {"status": "completed", "output": [_item(sent, reply.text)]}


def _item(sent: Sent, text: str | None) -> Json:
    return {
        "type": "message",
        "id": sent.message.id.replace("resp_", "msg_"),
        "role": "assistant",
        "status": "in_progress" if text is None else "completed",
        "content": [] if text is None else [_part(text)],
    }


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


class ResponseEvents:
    def __init__(self, sent: Sent, starting_after: int = -1) -> None:
        self._sent = sent
        self._starting_after = starting_after
        self._numbers = count()
        self._place = {"item_id": _item(sent, None)["id"], "output_index": 0, "content_index": 0}

    def opening(self) -> Iterable[Json]:
        begun = response(self._sent, None)
        return self._numbered(
            {"type": "response.created", "response": begun},
            {"type": "response.in_progress", "response": begun},
            {"type": "response.output_item.added", "output_index": 0, "item": _item(self._sent, None)},
            {"type": "response.content_part.added", **self._place, "part": _part("")},
        )

    def text(self, piece: str) -> Iterable[Json]:
        return self._numbered(
            {"type": "response.output_text.delta", **self._place, "delta": piece, "logprobs": []}
        )

    def closing(self, reply: ReplyReady) -> Iterable[Json]:
        ended = response(self._sent, reply)
        if reply.failure:
            error = self._sent.error(reply).body["error"]
            # The SDKs raise only for an event that has `error`, and many callers read nothing but text.
            return self._numbered(
                {"type": "response.failed", "response": ended}, {**error, "type": "error", "error": error}
            )
        return self._numbered(
            {"type": "response.output_text.done", **self._place, "text": reply.text, "logprobs": []},
            {"type": "response.content_part.done", **self._place, "part": _part(reply.text)},
            {"type": "response.output_item.done", "output_index": 0, "item": ended["output"][0]},
            {"type": "response.completed", "response": ended},
        )

    def _numbered(self, *events: Json) -> Iterator[Json]:
        for event in events:
            if (number := next(self._numbers)) > self._starting_after:
                yield event | {"sequence_number": number}
