"""What the fakes of the providers' wire formats share: one script, and a record of what they refused."""

import asyncio
import itertools
import json
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.provider import Failure

INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 1000, 600, 50
"""The usage of every answer. The cached tokens are part of the input."""


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    """(name, arguments) pairs. Arguments given as a string are sent as they are."""
    thought: str = ""
    ids: list | None = None
    """The calls' ids, in place of fresh ones."""
    piece: int = 7
    """Characters in a chunk."""
    fault: str | None = None
    """Before the last word, a stream is `closed` properly, `dropped`, `stalled`, or reports an `error`."""
    ending: str | None = None
    """Why it ended, in the provider's word, if not as usual."""

    def pieces(self, text):
        return [text[start : start + self.piece] for start in range(0, len(text), self.piece)]


@dataclass
class Deltas:
    """A stream in OpenAI's format, exactly as a server cuts it up."""

    deltas: list
    ending: str = "stop"
    fault = None


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict

    def __contains__(self, text):
        return text in json.dumps(self.body, ensure_ascii=False)


class Refusal(Exception):
    """The provider would answer 400."""


class Objection(Exception):
    """The provider would answer 400 in these words, for a reason that the caller could not have known."""


def require(condition, complaint):
    if not condition:
        raise Refusal(complaint)


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class FakeWire:
    """A format gives `check`, `whole` and `chunks`, which returns a stream's body and its ending apart."""

    base_path = ""
    key_header = "Authorization"
    stream_error = None
    keep_alive = ": still here\n\n"

    def __init__(self, name):
        self.key = f"key-of-{name}-0123456789"
        self._name = name
        self._serial = itertools.count(1)
        self.signed = {}
        self.reset()

    def reset(self):
        self.requests, self.faults, self.objections, self._script = [], [], [], []

    def play(self, *replies):
        """Gives these replies in order, and "ok" after them."""
        self._script = list(replies)

    def sign(self, content):
        signature = f"sig{self._name}{next(self._serial):04}at{self.port}".ljust(24, "A")
        self.signed[signature] = content
        return signature

    def call_ids(self, say, prefix):
        return say.ids or [f"{prefix}_{self._name}{next(self._serial)}" for _ in say.calls]

    def error(self, message):
        return {"error": {"type": "invalid_request_error", "message": message}}

    def is_streamed(self, seen):
        return seen.body.get("stream")

    def frame(self, chunk):
        name = f"event: {chunk['type']}\n" if "type" in chunk else ""
        return f"{name}data: {chunk if isinstance(chunk, str) else json.dumps(chunk)}\n\n"

    async def __aenter__(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post(self.endpoint, self._answer)
        app.router.add_route("*", "/{anything:.*}", self._stray)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}{self.base_path}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _stray(self, http):
        self.faults.append(f"nobody should ask for {http.path}")
        return web.Response(status=404)

    async def _answer(self, http):
        seen = Seen(http.path_qs, dict(http.headers), {})
        self.requests.append(seen)
        if http.headers.get(self.key_header, "").removeprefix("Bearer ") != self.key:
            return web.json_response({"error": {"message": "The key is not known here."}}, status=401)
        try:
            seen.body = await http.json()
            json.dumps(seen.body, ensure_ascii=False, allow_nan=False).encode()
            self.check(seen)
        except Objection as objection:
            self.objections.append(str(objection))
            return web.json_response(self.error(str(objection)), status=400)
        except (Refusal, ValueError, KeyError) as refusal:
            self.faults.append(repr(refusal))
            return web.json_response({"error": {"message": "malformed request"}}, status=400)
        say = self._script.pop(0) if self._script else "ok"
        if isinstance(say, Failure):
            kind = "text/html" if say.body.startswith("<") else "application/json"
            return web.Response(status=say.status, text=say.body, headers=say.headers, content_type=kind)
        say = Say(say) if isinstance(say, str) else say
        if self.is_streamed(seen):
            body, ending = ([self.frame(chunk) for chunk in part] for part in self.chunks(say, seen))
            kind = "text/event-stream"
        else:
            text, kind = json.dumps(self.whole(say, seen)), "application/json"
            body, ending = [text[:-20]], [text[-20:]]
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(http)
        await response.write("".join(body if say.fault else body + ending).encode())
        if say.fault == "dropped":
            http.transport.close()
        elif say.fault == "error":
            await response.write(self.frame(self.stream_error).encode())
        while say.fault == "stalled":
            await asyncio.sleep(0.05)
            await response.write(self.keep_alive.encode())
        return response
