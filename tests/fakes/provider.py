"""A scripted model behind OpenAI's chat API. Like the real one, it refuses a malformed history."""

import asyncio
import inspect
import io
import itertools
import json
import math
import re
import struct
import wave
import zlib
from dataclasses import dataclass, field

import psutil
from aiohttp import web

API_KEY = "sk-fake-provider-key-0123456789"


def tone(seconds, rate=16_000, peak=10_000):
    """400 Hz, as mono 16-bit PCM."""
    period = rate // 400
    cycle = b"".join(struct.pack("<h", round(peak * math.sin(math.tau * n / period))) for n in range(period))
    return cycle * round(seconds * 400)


def wav(pcm, rate):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(pcm)
    return file.getvalue()


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    """(name, arguments) pairs. Arguments given as a string are sent as they are."""
    extra: dict = field(default_factory=dict)
    finish_reason: str | None = None
    cut: bool = False
    """The answer breaks off in the middle."""
    usage: tuple = (10, 5)
    cached: int = 0
    ends_after: asyncio.Event | None = None
    """A streamed answer stalls after its text until this is set."""


@dataclass
class Failure:
    status: int
    body: str = '{"error": {"message": "scripted failure"}}'
    headers: dict = field(default_factory=dict)


def call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


@dataclass
class Request:
    body: dict
    headers: dict
    client_port: int

    @property
    def model(self):
        return self.body["model"]

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def system(self):
        return text_of(self.messages[0])

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def said(self):
        """What users said, without the headings."""
        return [re.sub(r"^\[[^\]]*\] ", "", text_of(m)) for m in self.messages if m["role"] == "user"]

    @property
    def text(self):
        return self.said[-1]

    @property
    def results(self):
        """The tool results since the user last spoke."""
        turn = itertools.takewhile(lambda m: m["role"] != "user", reversed(self.messages))
        return [text_of(m) for m in turn if m["role"] == "tool"][::-1]

    @property
    def is_summary(self):
        return self.system.startswith("Summarise")

    @property
    def is_flush(self):
        return "about to be replaced by a summary" in self.text

    def caller_among(self, processes):
        def ports(process):
            return [connection.laddr.port for connection in psutil.Process(process.pid).net_connections()]

        return next((process for process in processes if self.client_port in ports(process)), None)

    def __contains__(self, text):
        return json.dumps(text, ensure_ascii=False)[1:-1] in json.dumps(self.body, ensure_ascii=False)


def history_fault(messages):
    """Why a provider would refuse these messages, if it would."""
    unanswered, used = [], set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                return "a tool result has no call"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            return "a tool call has no result"
        if not message.get("content") and not message.get("tool_calls"):
            return "a message is empty"
        for each in message.get("tool_calls") or []:
            if not each["id"] or each["id"] in used:
                return "a tool call's id is missing or repeated"
            if not re.fullmatch(r"[\w-]{1,64}", each["function"]["name"], re.ASCII):
                return "a tool call's name is not valid"
            try:
                json.loads(each["function"]["arguments"]).keys()
            except (ValueError, AttributeError):
                return "a tool call's arguments are not a JSON object"
            used.add(each["id"])
            unanswered.append(each["id"])
    if unanswered:
        return "a tool call has no result"
    if messages[-1]["role"] not in ("user", "tool"):
        return "the last message is not the user's"
    return None


def tools_fault(names):
    if len(names) > 128:
        return f"Invalid 'tools': array too long. Expected an array with maximum length 128, but got {len(names)}"
    if len(set(names)) < len(names) or not all(
        re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in names
    ):
        return "a tool's name is repeated or not valid"
    return None


def echo(request):
    return f"echo: {request.text}"


def bag_of_words(text, size=64):
    vector = [0.01] * size
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % size] += 1
    return vector


class FakeProvider:
    """`script` takes a `Request` and gives a string, a `Reply` or a `Failure`. It may be async."""

    def __init__(self):
        self._ids = itertools.count(1)
        self.reset()

    def reset(self):
        self.script = echo
        self.requests = []
        self.faults = []
        self.embedder = bag_of_words
        """Takes a text, and gives its vector or a `Failure`. It may be async."""
        self.transcriber = bytes.decode
        """Takes a recording, and gives its words or a `Failure`."""
        self.transcribed = []
        """(model, file name) pairs."""
        self.languages = []
        """What each transcription named as its language."""
        self.speaker = lambda text: wav(tone(0.3, 24_000), 24_000)
        """Takes a text, and gives a WAV file, an (audio, media type) pair or a `Failure`. It may be async."""
        self.audio_headers = []
        """Those of each request to hear or to speak."""
        self.spoken = []
        """(model, voice, text) triples."""
        self.most_texts = 2048
        self.embedded = []
        """(model, text) pairs."""

    def play(self, *replies):
        """Gives these replies in order, and echoes after them."""
        remaining = list(replies)
        self.script = lambda request: remaining.pop(0) if remaining else echo(request)

    async def __aenter__(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/v1/embeddings", self._embed)
        app.router.add_post("/v1/audio/transcriptions", self._transcribe)
        app.router.add_post("/v1/audio/speech", self._speak)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _transcribe(self, http):
        if http.headers.get("Authorization") != f"Bearer {API_KEY}":
            return web.json_response({"error": {"message": "Incorrect API key provided"}}, status=401)
        form = await http.post()
        self.audio_headers.append(http.headers)
        with form["file"].file as file:
            words = self.transcriber(file.read())
        if not form["file"].filename.endswith((".ogg", ".mp3", ".m4a", ".wav", ".webm", ".flac")):
            words = Failure(400, '{"error": {"message": "Invalid file format."}}')
        if isinstance(words, Failure):
            return web.Response(status=words.status, text=words.body, content_type="application/json")
        self.transcribed.append((form["model"], form["file"].filename))
        self.languages.append(form.get("language"))
        return web.json_response({"text": words})

    async def _speak(self, http):
        if http.headers.get("Authorization") != f"Bearer {API_KEY}":
            return web.json_response({"error": {"message": "Incorrect API key provided"}}, status=401)
        body = await http.json()
        if not (
            body.keys()
            <= {"model", "input", "voice", "response_format", "speed", "instructions", "stream_format"}
            and all(
                isinstance(body.get(key), str) and body[key].strip() for key in ("model", "input", "voice")
            )
            and len(body["input"]) <= 4096
            and body.get("response_format", "mp3") in ("mp3", "opus", "aac", "flac", "wav", "pcm")
        ):
            self.faults.append("a request for speech is malformed")
            return web.json_response({"error": {"message": self.faults[-1]}}, status=400)
        self.audio_headers.append(http.headers)
        self.spoken.append((body["model"], body["voice"], body["input"]))
        audio = self.speaker(body["input"])
        if inspect.isawaitable(audio):
            audio = await audio
        if isinstance(audio, Failure):
            return web.Response(status=audio.status, text=audio.body, content_type="application/json")
        data, media_type = audio if isinstance(audio, tuple) else (audio, "audio/wav")
        return web.Response(body=data, headers={"Content-Type": media_type})

    async def _embed(self, http):
        if http.headers.get("Authorization") != f"Bearer {API_KEY}":
            return web.json_response({"error": {"message": "Incorrect API key provided"}}, status=401)
        body, data = await http.json(), []
        if not (body["input"] and all(text.strip() for text in body["input"])):
            self.faults.append("a text to embed is empty")
            return web.json_response({"error": {"message": self.faults[-1]}}, status=400)
        if len(body["input"]) > self.most_texts:
            return web.json_response({"error": {"message": "batch size is invalid"}}, status=400)
        for index, text in enumerate(body["input"]):
            vector = self.embedder(text)
            if inspect.isawaitable(vector):
                vector = await vector
            if isinstance(vector, Failure):
                return web.Response(status=vector.status, text=vector.body, content_type="application/json")
            data.append({"object": "embedding", "index": index, "embedding": vector})
        self.embedded += [(body["model"], text) for text in body["input"]]
        usage = {"prompt_tokens": 7 * len(data), "total_tokens": 7 * len(data)}
        return web.json_response({"object": "list", "model": body["model"], "data": data, "usage": usage})

    async def _complete(self, http):
        if http.headers.get("Authorization") != f"Bearer {API_KEY}":
            return web.json_response({"error": {"message": "Incorrect API key provided"}}, status=401)
        request = Request(await http.json(), dict(http.headers), http.transport.get_extra_info("peername")[1])
        self.requests.append(request)
        if fault := history_fault(request.messages) or tools_fault(request.tools):
            self.faults.append(fault)
            return web.json_response({"error": {"message": fault}}, status=400)
        reply = self.script(request)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, Failure):
            kind = "text/html" if reply.body.startswith("<") else "application/json"
            return web.Response(
                status=reply.status, text=reply.body, headers=reply.headers, content_type=kind
            )
        reply = Reply(reply) if isinstance(reply, str) else reply
        calls = [
            {
                "id": f"call_{next(self._ids)}",
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": given if isinstance(given, str) else json.dumps(given),
                },
            }
            for name, given in reply.calls
        ]
        head = {"id": "chatcmpl-1", "created": 1, "model": request.model}
        finish = reply.finish_reason or ("tool_calls" if calls else "stop")
        usage = dict(zip(("prompt_tokens", "completion_tokens"), reply.usage, strict=True))
        usage["total_tokens"] = sum(reply.usage)
        usage["prompt_tokens_details"] = {"cached_tokens": reply.cached}
        if request.body.get("stream"):
            return await self._stream(http, head, reply, calls, finish, usage)
        message = {
            "role": "assistant",
            "content": reply.text or None,
            "tool_calls": calls or None,
            **reply.extra,
        }
        choice = {"index": 0, "message": message, "finish_reason": finish}
        body = json.dumps({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
        return web.Response(
            text=body[: len(body) // 2] if reply.cut else body, content_type="application/json"
        )

    async def _stream(self, http, head, reply, calls, finish, usage):
        deltas = [{"role": "assistant", **reply.extra}]
        deltas += [{"content": reply.text[i : i + 20]} for i in range(0, len(reply.text), 20)]
        for index, each in enumerate(calls):
            arguments = each["function"]["arguments"]
            half = len(arguments) // 2
            first = {**each, "index": index, "function": {**each["function"], "arguments": arguments[:half]}}
            deltas.append({"tool_calls": [first]})
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": arguments[half:]}}]})
        chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        if reply.cut:
            chunks.pop()
        else:
            chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
            chunks.append({"choices": [], "usage": usage})
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        for chunk in chunks:
            if reply.ends_after and chunk is chunks[-2]:
                await reply.ends_after.wait()
            data = json.dumps({**head, "object": "chat.completion.chunk", **chunk})
            await response.write(f"data: {data}\n\n".encode())
            await asyncio.sleep(0)
        if not reply.cut:
            await response.write(b"data: [DONE]\n\n")
        return response
