"""OpenAI's Responses API and Ollama's chat API, as far as a tool loop needs them."""

import json

from tests.fakes.wire import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, FakeWire, Objection, as_text, require


class FakeResponses(FakeWire):
    base_path = "/v1"
    endpoint = "/v1/responses"

    def check(self, seen):
        def ids(kind):
            return [item["call_id"] for item in seen.body["input"] if item.get("type") == kind]

        require(ids("function_call") == ids("function_call_output"), "each call needs one output")
        require(seen.body.get("store") is False, "the chat would be kept for 30 days")
        require(all(tool["strict"] is False for tool in seen.body.get("tools", ())), "all would be required")
        require(len(seen.body.get("tools", ())) <= 128, "too many tools")
        for item in seen.body["input"]:
            if item.get("type") == "reasoning":
                require(self.signed.get(item["encrypted_content"]) == item["id"], "bad encrypted reasoning")

    def whole(self, say, seen):
        output = []
        if say.thought:
            name, summary = f"rs_{len(self.signed)}", [{"type": "summary_text", "text": say.thought}]
            output.append({"type": "reasoning", "id": name, "summary": summary})
            if "reasoning.encrypted_content" in (seen.body.get("include") or ()):
                output[0]["encrypted_content"] = self.sign(name)
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": []}]
            output.append(
                {
                    "type": "message",
                    "id": "msg_1",
                    "role": "assistant",
                    "status": "completed",
                    "content": content,
                }
            )
        for call_id, (name, arguments) in zip(self.call_ids(say, "call"), say.calls, strict=True):
            call = {"call_id": call_id, "name": name, "arguments": as_text(arguments)}
            output.append({"type": "function_call", "id": f"fc_{call_id}", "status": "completed", **call})
        usage = {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        head = {"id": "resp_1", "object": "response", "created_at": 1, "model": seen.body["model"]}
        return head | {"status": "completed", "output": output, "usage": usage}

    def chunks(self, say, seen):
        response = self.whole(say, seen)
        events = [
            {"type": "response.created", "response": response | {"status": "in_progress", "output": []}}
        ]
        for index, item in enumerate(response["output"]):
            place = {"output_index": index, "item_id": item["id"], "content_index": 0}
            empty, kind, text = {
                "reasoning": ({"summary": []}, "reasoning_summary_text", say.thought),
                "message": ({"content": []}, "output_text", say.text),
                "function_call": ({"arguments": ""}, "function_call_arguments", item.get("arguments")),
            }[item["type"]]
            events.append({"type": "response.output_item.added", **place, "item": item | empty})
            events += [
                {"type": f"response.{kind}.delta", **place, "delta": each} for each in say.pieces(text)
            ]
            events.append({"type": "response.output_item.done", **place, "item": item})
        return events, [{"type": "response.completed", "response": response}]


class FakeOllama(FakeWire):
    endpoint = "/api/chat"

    def error(self, message):
        return {"error": message}

    def check(self, seen):
        model = seen.body["model"]
        if seen.body.get("think") and not model.startswith(("qwen3", "gpt-oss")):
            raise Objection(f'"{model}" does not support thinking')
        if seen.body.get("tools") and model.startswith("gemma2"):
            raise Objection(f"registry.ollama.ai/library/{model} does not support tools")
        for message in seen.body["messages"]:
            require(isinstance(message.get("content", ""), str), "content must be a string")
            for call in message.get("tool_calls") or ():
                require(isinstance(call["function"]["arguments"], dict), "arguments must be an object")

    def frame(self, chunk):
        return json.dumps(chunk) + "\n"

    def _line(self, seen, message, done):
        ending = {"done_reason": "stop", "prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
        message = {"role": "assistant", "content": ""} | message
        return {"model": seen.body["model"], "message": message, "done": done, **(ending if done else {})}

    def _calls(self, say):
        calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in say.calls]
        return {"tool_calls": calls} if calls else {}

    def whole(self, say, seen):
        return self._line(seen, {"content": say.text, "thinking": say.thought, **self._calls(say)}, True)

    def chunks(self, say, seen):
        messages = [{"thinking": each} for each in say.pieces(say.thought)]
        messages += [*({"content": each} for each in say.pieces(say.text)), self._calls(say)]
        return [self._line(seen, each, False) for each in messages], [self._line(seen, {}, True)]
