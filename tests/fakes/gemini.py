"""Gemini's generateContent API, with its rules for function responses and thought signatures."""

import base64
import itertools

from tests.fakes.wire import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, FakeWire, Objection, require

UNSIGNED = "skip_thought_signature_validator"
"""What Google's manual says to send for a call that Gemini did not make."""
STAND_INS = (UNSIGNED, base64.b64encode(UNSIGNED.encode()).decode())
USAGE = {
    "promptTokenCount": INPUT_TOKENS,
    "cachedContentTokenCount": CACHED_TOKENS,
    "candidatesTokenCount": OUTPUT_TOKENS - 20,
    "thoughtsTokenCount": 20,
    "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
}


def parts_with(content, camel, snake):
    """The API reads both spellings."""
    return [
        part | (part.get(camel) or part[snake]) for part in content["parts"] if part.keys() & {camel, snake}
    ]


class FakeGemini(FakeWire):
    base_path = "/v1beta"
    endpoint = "/v1beta/models/{call}"
    key_header = "x-goog-api-key"
    expired = ()
    """Signatures that no longer hold, as after a change of account."""
    keep_alive = "\n"
    stream_error = {"error": {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}}  # noqa: RUF012

    def is_streamed(self, seen):
        return ":streamGenerateContent" in seen.path

    def check(self, seen):
        contents, third = seen.body["contents"], "gemini-3" in seen.path
        require("cache_control" not in seen and "cachedContent" not in seen, "unknown field")
        require(contents[-1].get("role") != "model", "the user must end")
        waiting = []
        for content in contents:
            require(content["parts"], "a content is empty")
            results = parts_with(content, "functionResponse", "function_response")
            require([result["name"] for result in results] == waiting, "each call needs one response")
            waiting = [call["name"] for call in parts_with(content, "functionCall", "function_call")]
            for part in content["parts"]:
                signature = part.get("thoughtSignature")
                require(signature in (None, *STAND_INS, *self.signed), "a corrupted signature")
                if signature in self.expired:
                    raise Objection("Corrupted thought signature.")
        turn = itertools.takewhile(
            lambda content: content.get("role") == "model" or "text" not in content["parts"][0],
            reversed(contents),
        )
        for content in turn:
            for call in parts_with(content, "functionCall", "function_call")[:1]:
                require(not third or call.get("thoughtSignature"), "a step's first call has no signature")
        config = seen.body["generationConfig"]
        thinking = config.get("thinkingConfig", {})
        levels = ("minimal", "low", "medium", "high") if third else ()
        require(thinking.get("thinkingLevel") in (None, *levels), "a bad thinking level")
        if "thinkingBudget" in thinking:
            least = 128 if "pro" in seen.path else 0
            require(least <= thinking["thinkingBudget"] < config["max_output_tokens"], "a bad budget")

    def _parts(self, say, pieces):
        parts = [{"text": each, "thought": True} for each in pieces(say.thought)]
        parts += [{"text": each} for each in pieces(say.text)]
        calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in say.calls]
        if say.thought:
            (calls[0] if calls else parts[-1])["thoughtSignature"] = self.sign(say.thought)
        elif calls:
            calls[0]["thoughtSignature"] = self.sign(None)
        return parts + calls

    def _response(self, parts, **ending):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **ending}
        if ending.get("finishReason", "STOP") != "STOP" and not any(any(part.values()) for part in parts):
            del candidate["content"]
        return {"candidates": [candidate], "usageMetadata": USAGE, "responseId": "r1"}

    def whole(self, say, seen):
        return self._response(
            self._parts(say, lambda text: [text] if text else []), finishReason=say.ending or "STOP"
        )

    def chunks(self, say, seen):
        body = [self._response([part]) for part in self._parts(say, say.pieces)]
        return body, [self._response([{"text": ""}], finishReason=say.ending or "STOP")]
