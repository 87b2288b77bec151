"""Anthropic's Messages API, with its rules for tool results, signed thinking and cache marks."""

import itertools
import json
import re

from tests.fakes.wire import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, FakeWire, Objection, as_text, require

FIELDS = {"model", "messages", "system", "tools", "max_tokens", "stream", "temperature", "top_p"}
FIELDS |= {"thinking", "output_config"}
THOUGHTS = ("thinking", "redacted_thinking")
BINDS_THINKING = re.compile(r"claude-(?:sonnet-5-5|opus-5-5|fable-5-1)")
BINDING_BETA = "thinking-binding-controls-2026-08-01"
CACHE_WRITE_TOKENS = 100
USAGE = {
    "input_tokens": INPUT_TOKENS - CACHED_TOKENS - CACHE_WRITE_TOKENS,
    "cache_read_input_tokens": CACHED_TOKENS,
    "cache_creation_input_tokens": CACHE_WRITE_TOKENS,
    "output_tokens": OUTPUT_TOKENS,
}


def of_type(message, *kinds):
    return [block for block in message["content"] if block["type"] in kinds]


def prefix_of(body, position):
    """What a thinking block in this message is bound to. Cache marks are no part of it."""
    text = json.dumps([body.get("system"), body.get("tools"), body["messages"][:position]])
    return json.loads(text, object_hook=lambda each: {k: v for k, v in each.items() if k != "cache_control"})


class FakeAnthropic(FakeWire):
    passes_betas_on = True
    """Some proxies do not."""
    endpoint = "/v1/messages"
    key_header = "x-api-key"
    keep_alive = 'event: ping\ndata: {"type": "ping"}\n\n'
    stream_error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}  # noqa: RUF012

    def reset(self):
        super().reset()
        self.bound_to = {}

    def check(self, seen):
        body, messages = seen.body, seen.body["messages"]
        require(body.keys() <= FIELDS and body["max_tokens"], f"unknown fields: {body.keys() - FIELDS}")
        require(json.dumps(body).count('"cache_control"') <= 4, "more than four cache marks")
        require(messages[0]["role"] == messages[-1]["role"] == "user", "the user must begin and end")
        waiting, used = [], set()
        for message in messages:
            require(message["content"], "a message is empty")
            first = message["content"][: len(waiting)]
            require([block.get("tool_use_id") for block in first] == waiting, "results must follow calls")
            require(len(of_type(message, "tool_result")) == len(waiting), "a result has no call")
            waiting = [block["id"] for block in of_type(message, "tool_use")]
            for call_id in waiting:
                require(re.fullmatch(r"[\w-]+", call_id, re.ASCII) and call_id not in used, "a bad call id")
                used.add(call_id)
            for block in message["content"]:
                self._check_block(block)
        if body.get("thinking", {}).get("type") == "enabled":
            require("claude-sonnet-5" not in body["model"], "this model takes only adaptive thinking")
            require(1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"], "a bad budget")
            require(body.get("temperature", 1) == 1, "thinking needs temperature 1")
            answers = (message for message in reversed(messages) if message["role"] == "assistant")
            loop = list(itertools.takewhile(lambda message: of_type(message, "tool_use"), answers))
            require(not loop or loop[-1]["content"][0]["type"] in THOUGHTS, "the turn began without thinking")

        if BINDS_THINKING.match(body["model"]):
            require(body.get("thinking", {}).get("type") != "disabled", "this model always thinks")
            self._check_binding(seen)

    def _check_binding(self, seen):
        binding = seen.body.get("thinking", {}).get("block_binding", {})
        if binding and not (self.passes_betas_on and BINDING_BETA in seen.headers.get("anthropic-beta", "")):
            raise Objection("thinking.adaptive.block_binding: Extra inputs are not permitted")
        for position, message in enumerate(seen.body["messages"]):
            for block in of_type(message, "thinking"):
                is_stale = self.bound_to[block["signature"]] != prefix_of(seen.body, position)
                if is_stale and binding.get("prefix_mismatch_behavior") != "drop_block":
                    raise Objection(
                        f"messages.{position}.content.0: Invalid `signature` in `thinking` block. "
                        "The block is bound to a different conversation."
                    )

    def _check_block(self, block):
        match block["type"]:
            case "text":
                require(block["text"].strip(), "a text block is blank")
            case "thinking":
                require(self.signed.get(block["signature"]) == block["thinking"], "a bad signature")
            case "redacted_thinking":
                require(block["data"] in self.signed, "bad redacted thinking")
            case "image":
                require(block["source"].keys() == {"type", "media_type", "data"}, "a bad image")
            case "tool_use":
                require(isinstance(block["input"], dict), "a call's input is not an object")
            case kind:
                require(kind == "tool_result", f"unknown block {kind}")

    def whole(self, say, seen):
        blocks = []
        if say.thought:
            blocks.append({"type": "thinking", "thinking": say.thought, "signature": self.sign(say.thought)})
            self.bound_to[blocks[0]["signature"]] = prefix_of(seen.body, None)
            blocks.append({"type": "redacted_thinking", "data": self.sign(None)})
        if say.text:
            blocks.append({"type": "text", "text": say.text})
        for call_id, (name, arguments) in zip(self.call_ids(say, "toolu"), say.calls, strict=True):
            blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": seen.body["model"]}
        return head | {
            "content": blocks,
            "stop_reason": say.ending or ("tool_use" if say.calls else "end_turn"),
            "usage": USAGE,
        }

    def chunks(self, say, seen):
        message = self.whole(say, seen)
        opening = message | {"content": [], "stop_reason": None, "usage": USAGE | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": opening}]
        for index, block in enumerate(message["content"]):
            empty, deltas = {}, []
            if block["type"] == "thinking":
                empty = {"thinking": "", "signature": ""}
                deltas = [{"type": "thinking_delta", "thinking": each} for each in say.pieces(say.thought)]
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            elif block["type"] == "text":
                empty = {"text": ""}
                deltas = [{"type": "text_delta", "text": each} for each in say.pieces(say.text)]
            elif block["type"] == "tool_use":
                empty, pieces = {"input": {}}, ["", *say.pieces(as_text(block["input"]))]
                deltas = [{"type": "input_json_delta", "partial_json": each} for each in pieces]
            events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        stop = {"delta": {"stop_reason": message["stop_reason"]}, "usage": {"output_tokens": OUTPUT_TOKENS}}
        return events, [{"type": "message_delta", **stop}, {"type": "message_stop"}]
