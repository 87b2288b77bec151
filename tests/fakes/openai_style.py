"""OpenAI's chat API, which refuses fields that it does not know, and those who extend it."""

import itertools
import re

from tests.fakes.provider import history_fault, tools_fault
from tests.fakes.wire import (
    CACHED_TOKENS,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Deltas,
    FakeWire,
    Objection,
    as_text,
    require,
)

FIELDS = {"model", "messages", "tools", "max_tokens", "max_completion_tokens", "stream", "stream_options"}
FIELDS |= {"temperature", "top_p", "reasoning_effort"}
MESSAGE_FIELDS = {"role", "content", "tool_calls", "tool_call_id"}


def ending_of(say):
    return say.ending or ("tool_calls" if say.calls else "stop")


class FakeOpenAI(FakeWire):
    base_path = "/v1"
    endpoint = "/v1/chat/completions"
    stream_error = {"error": {"message": "The server had an error.", "type": "server_error"}}  # noqa: RUF012
    more_fields = more_message_fields = frozenset()

    def check(self, seen):
        body = seen.body
        require(body.keys() <= FIELDS | self.more_fields, f"unknown fields: {body.keys() - FIELDS}")
        require(not (fault := history_fault(body["messages"])), fault)
        require(
            not (fault := tools_fault([tool["function"]["name"] for tool in body.get("tools", ())])), fault
        )
        for message in body["messages"]:
            require(message.keys() <= MESSAGE_FIELDS | self.more_message_fields, f"unknown: {message.keys()}")
            require(len(message.get("tool_call_id", "")) <= 64, "a call id is too long")
        if body["model"].startswith("gpt-5"):
            require("max_tokens" not in body, "use max_completion_tokens")
            require(
                body.get("reasoning_effort") in (None, "minimal", "low", "medium", "high"), "a bad effort"
            )

    def cached(self):
        return {"prompt_tokens_details": {"cached_tokens": CACHED_TOKENS}}

    def thought(self, say, pieces):
        """The deltas that carry reasoning. OpenAI keeps it to itself."""
        return []

    def _calls(self, say):
        return [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}}
            for call_id, (name, arguments) in zip(self.call_ids(say, "call"), say.calls, strict=True)
        ]

    def _envelope(self, seen, choices, *, last=False):
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, **self.cached()}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        head = {"id": "chatcmpl-1", "created": 1, "model": seen.body["model"]}
        return head | {"choices": [{"index": 0} | each for each in choices], "usage": usage if last else None}

    def whole(self, say, seen):
        message = {"role": "assistant", "content": say.text or None, "tool_calls": self._calls(say) or None}
        for delta in self.thought(say, lambda text: [text]) if say.thought else ():
            message |= delta
        return self._envelope(seen, [{"message": message, "finish_reason": ending_of(say)}], last=True)

    def chunks(self, say, seen):
        deltas = say.deltas if isinstance(say, Deltas) else self._deltas(say)
        stop = {"delta": {}, "finish_reason": ending_of(say)}
        body = [self._envelope(seen, [{"delta": delta, "finish_reason": None}]) for delta in deltas]
        return body, [self._envelope(seen, [stop]), self._envelope(seen, [], last=True), "[DONE]"]

    def _deltas(self, say):
        deltas = [
            {"role": "assistant", "content": ""},
            *(self.thought(say, say.pieces) if say.thought else ()),
        ]
        deltas += [{"content": each} for each in say.pieces(say.text)]
        for index, call in enumerate(self._calls(say)):
            first = call | {"function": call["function"] | {"arguments": ""}}
            rest = [{"function": {"arguments": each}} for each in say.pieces(call["function"]["arguments"])]
            deltas += [{"tool_calls": [{"index": index} | each]} for each in (first, *rest)]
        return deltas


class FakeDeepSeek(FakeOpenAI):
    """Kimi has the same rule: thinking is on by default, and then earlier answers need their reasoning."""

    more_fields = frozenset({"thinking"})
    more_message_fields = frozenset({"reasoning_content"})

    def check(self, seen):
        super().check(seen)
        if re.match(r"kimi-(?:k3|k2.7-code)", seen.body["model"]):
            require("thinking" not in seen.body, "this model has no such switch")
        efforts = ("low", "high", "max") if seen.body["model"].startswith("kimi-k3") else ()
        require(seen.body.get("reasoning_effort") in (None, *efforts), "a bad effort")
        thinking = seen.body.get("thinking", {"type": "enabled"})
        require(thinking in ({"type": "enabled"}, {"type": "disabled"}), "a bad thinking switch")
        if thinking["type"] == "enabled":
            answers = [message for message in seen.body["messages"] if message["role"] == "assistant"]
            require(all(each.get("reasoning_content") for each in answers), "reasoning must be passed back")

    def cached(self):
        return {
            "prompt_cache_hit_tokens": CACHED_TOKENS,
            "prompt_cache_miss_tokens": INPUT_TOKENS - CACHED_TOKENS,
        }

    def thought(self, say, pieces):
        return [{"reasoning_content": each} for each in pieces(say.thought)]


class FakeQwen(FakeOpenAI):
    """Alibaba's Model Studio, where the open models think only in a stream."""

    more_fields = frozenset({"enable_thinking"})
    more_message_fields = frozenset({"reasoning_content"})
    thought = FakeDeepSeek.thought

    def check(self, seen):
        super().check(seen)
        body = seen.body
        require("reasoning_effort" not in body, "the switch is enable_thinking")
        if (
            re.match(r"qwen3-\d+b", body["model"])
            and body.get("enable_thinking", True)
            and not body.get("stream")
        ):
            raise Objection("parameter.enable_thinking must be set to false for non-streaming calls")


class FakeMistral(FakeOpenAI):
    """It thinks in blocks of content, and is strict about the history."""

    def check(self, seen):
        super().check(seen)
        for before, message in itertools.pairwise(seen.body["messages"]):
            require(
                (before["role"], message["role"]) != ("tool", "user"), "Unexpected role 'user' after 'tool'"
            )
            for call in message.get("tool_calls", ()):
                require(re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"]), "a call id must have nine characters")

    def thought(self, say, pieces):
        blocks = [
            {"type": "thinking", "thinking": [{"type": "text", "text": t}]} for t in pieces(say.thought)
        ]
        return [{"content": [block]} for block in blocks]

    def whole(self, say, seen):
        response = super().whole(say, seen)
        if say.thought:
            response["choices"][0]["message"]["content"].append({"type": "text", "text": say.text})
        return response


class FakeOpenRouter(FakeOpenAI):
    """Claude behind OpenRouter, whose signed thinking travels as `reasoning_details`."""

    more_fields = frozenset({"reasoning", "usage"})
    more_message_fields = frozenset({"reasoning_content", "reasoning_details"})

    def check(self, seen):
        super().check(seen)
        for message in seen.body["messages"]:
            for detail in message.get("reasoning_details", ()):
                require(self.signed.get(detail.get("signature")) == detail["text"], "a bad signature")

    def thought(self, say, pieces):
        kind = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        deltas = [
            {"reasoning": text, "reasoning_details": [kind | {"text": text}]} for text in pieces(say.thought)
        ]
        deltas[-1]["reasoning_details"][0]["signature"] = self.sign(say.thought)
        return deltas
