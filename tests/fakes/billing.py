"""A provider that keeps a true bill, and reports its usage in one of the odd ways that real ones have."""

import asyncio
import json
import time
import uuid
from dataclasses import dataclass

from aiohttp import web

from tests.fakes.provider import FakeProvider

PRICE = {"input": 2, "output": 100, "cacheRead": 0.2, "cacheWrite": 2.5}
TOKENS_A_SECOND = 200


@dataclass
class Work:
    """What one call really does. A word is a token."""

    usage: str = "honest"
    words: int = 300
    thinking: int = 0
    """Never shown, and not bounded by `max_tokens`."""
    cached: int = 0
    cache_written: int = 0
    markup: float = 1
    """How much dearer it is than `PRICE`."""
    shown_as: str = "content"
    ending: str = "stop"
    """Or it is `dropped` before any byte, `cut` before its end, `silent` for ever, or a `content_filter`."""
    prompt: int = 0

    @property
    def output(self):
        return self.words + self.thinking

    @property
    def usd(self):
        fresh = self.prompt - self.cached - self.cache_written
        counts = {
            "input": fresh,
            "output": self.output,
            "cacheRead": self.cached,
            "cacheWrite": self.cache_written,
        }
        return sum(PRICE[name] * count for name, count in counts.items()) / 1e6 * self.markup


def counts(prompt, completion, total=None, **more):
    total = prompt + completion if total is None else total
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total, **more}


def openrouter(w, **more):
    details = {"cached_tokens": w.cached, "cache_write_tokens": w.cache_written}
    return counts(w.prompt, w.output, prompt_tokens_details=details, **more)


def thought(w):
    return {"completion_tokens_details": {"reasoning_tokens": w.thinking}}


TELL_OF_THINKING = {
    "honest": lambda w: counts(w.prompt, w.output, **thought(w)),
    "thinking in the total": lambda w: counts(w.prompt, w.words, w.prompt + w.output),
    "thinking beside the output": lambda w: counts(w.prompt, w.words, w.prompt + w.output, **thought(w)),
    "output in the total": lambda w: counts(w.prompt, 0, w.prompt + w.output),
    "only a total": lambda w: {"total_tokens": w.prompt + w.output},
    "other names": lambda w: {"input_tokens": w.prompt, "output_tokens": w.output},
    "strings": lambda w: counts(str(w.prompt), str(w.words), str(w.prompt + w.output)),
}
WRONG = {
    "no output": lambda w: counts(w.prompt, 0),
    "one token": lambda w: counts(w.prompt, 1),
    "no input": lambda w: counts(0, w.output),
    "zeros": lambda w: counts(0, 0),
    "nulls": lambda w: dict.fromkeys(counts(0, 0)),
    "missing": lambda w: None,
    "negative": lambda w: counts(-w.prompt, -1, prompt_tokens_details={"cached_tokens": -5}),
    "absurd": lambda w: counts(2**63, 10**12, prompt_tokens_details={"cached_tokens": 2**32 - 1}),
    "fractions": lambda w: counts(w.prompt + 0.5, w.output - 0.5),
    "words": lambda w: counts("n/a", "n/a", "n/a", prompt_tokens_details="none"),
    "a list": lambda w: [],
    "a cost in credits": lambda w: counts(w.prompt, w.output, cost=500),
}
TELL_OF_CACHES = {
    "cache details": openrouter,
    "cache outside the prompt": lambda w: counts(
        w.prompt - w.cached - w.cache_written,
        w.output,
        w.prompt + w.output,
        cache_read_input_tokens=w.cached,
        cache_creation_input_tokens=w.cache_written,
    ),
    "cache at the top": lambda w: counts(
        w.prompt, w.output, cached_tokens=w.cached, cache_creation_input_tokens=w.cache_written
    ),
}
TELL_OF_COST = {
    "cost": lambda w: openrouter(w, cost=w.usd),
    "relayed cost": lambda w: openrouter(w, cost=w.usd, is_byok=False),
    "own key": lambda w: openrouter(
        w, cost=w.usd * 0.05, is_byok=True, cost_details={"upstream_inference_cost": w.usd * 0.95}
    ),
}
USAGES = TELL_OF_THINKING | WRONG | TELL_OF_CACHES | TELL_OF_COST


class BillingProvider(FakeProvider):
    def reset(self):
        super().reset()
        self.script = Work
        """Gives the next call's `Work`."""
        self.calls = []

    @property
    def bill(self):
        return sum(work.usd for work in self.calls)

    def model(self, provider="billing", *, priced=True, **settings):
        """A model that no other test has used, and the config that has it."""
        model = {"id": f"m{uuid.uuid4().hex[:8]}", "maxTokens": 8000} | ({"cost": PRICE} if priced else {})
        entry = {"baseUrl": self.url, "apiKey": "billing-key-0123456789", "models": [model], **settings}
        return f"{provider}/{model['id']}", {"models": {"providers": {provider: entry}}}

    async def _complete(self, http):
        body, work = await http.json(), self.script()
        work.prompt = len(json.dumps([body["messages"], body.get("tools")])) // 5
        work.words = 0 if work.ending in ("dropped", "silent") else min(work.words, body["max_tokens"])
        self.calls.append(work)
        if work.ending == "dropped":
            http.transport.abort()
            return web.Response()
        began = time.monotonic()
        while work.ending == "silent":
            work.words = min(int((time.monotonic() - began) * TOKENS_A_SECOND), body["max_tokens"])
            await asyncio.sleep(0.01)
        message = {"role": "assistant", "content": "ok"} | {work.shown_as: " word" * work.words}
        head = {"id": "chatcmpl-1", "created": 1, "model": body["model"]}
        usage = {"usage": USAGES[work.usage](work)}
        ending = {"index": 0, "finish_reason": "stop" if work.ending == "cut" else work.ending}
        if not body.get("stream"):
            text = json.dumps(head | {"choices": [ending | {"message": message}]} | usage)
            return web.Response(
                text=text[:-30] if work.ending == "cut" else text, content_type="application/json"
            )
        chunks = [{"choices": [{"index": 0, "delta": message}]}]
        if work.ending != "cut":
            chunks += [{"choices": [ending | {"delta": {}}]}, {"choices": []} | usage]
        text = "".join(f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks)
        return web.Response(
            text=text + "data: [DONE]\n\n" * (work.ending != "cut"), content_type="text/event-stream"
        )
