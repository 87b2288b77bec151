"""The adapter to mistral.rs. Only the child process imports it."""

import asyncio
import tempfile
import threading
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mistralrs

from clawbus_runner.local.catalog import Profile
from clawbus_runner.local.chat_template import ChatTemplate
from clawbus_runner.local.errors import LocalModelError, RequestRefusedError
from clawbus_runner.local.request import CalledFunction, ChatRequest, ChatToolCall

# The type stubs disagree with the compiled module about its constructors.
_binding: Any = mistralrs

# Unquantised weights take twice their file's size in memory. Only a tiny model is better off that way:
# SmolLM2-360M reads a prompt three times as fast.
_QUANTISE_ABOVE_BYTES = 1_000_000_000

_CALL_TAG = "<tool_call>"


@dataclass(frozen=True)
class Ending:
    """Why an answer ended, and its token counts."""

    finish_reason: str
    prompt_tokens: int
    completion_tokens: int


@dataclass(frozen=True)
class AnswerChunk:
    """What one step of generation adds to the answer. The last chunk has an ending."""

    text: str
    reasoning: str
    tool_calls: list[ChatToolCall]
    ending: Ending | None


class Engine:
    """One loaded model, which writes one answer at a time."""

    def __init__(self, folder: Path, profile: Profile) -> None:
        self._template = ChatTemplate(folder)
        self._runner = _load(folder, self._template.source)
        self._window = min(
            profile.context_window, self._runner.max_sequence_length() or profile.context_window
        )
        self._profile = profile
        # One answer at a time: the binding is not re-entrant, and one answer already fills every core.
        self._worker = ThreadPoolExecutor(max_workers=1)

    async def answer(self, request: ChatRequest) -> AsyncGenerator[AnswerChunk, None]:
        """Streams an answer. Closing or cancelling the stream stops generation at the next token."""
        loop = asyncio.get_running_loop()
        pieces: asyncio.Queue[AnswerChunk | None] = asyncio.Queue()
        abandoned = threading.Event()

        def work() -> None:
            for piece in self._generate(request):
                if abandoned.is_set():
                    return  # Dropping the engine's stream is what ends its sequence.
                loop.call_soon_threadsafe(pieces.put_nowait, piece)

        job = loop.run_in_executor(self._worker, work)
        job.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while piece := await pieces.get():
                yield piece
            await job
        finally:
            abandoned.set()
            job.cancel()

    def _generate(self, request: ChatRequest) -> Iterator[AnswerChunk]:
        tools = request.offered_tools
        prompt = self._template.render(request.messages, tools)
        temperature = self._profile.temperature if request.temperature is None else request.temperature
        try:
            chunks = self._runner.send_chat_completion_request(
                _binding.ChatCompletionRequest(
                    model="default",
                    messages=[{"role": "user", "content": prompt}],
                    stream=True,
                    max_tokens=min(request.max_tokens or self._profile.max_tokens, self._room_after(prompt)),
                    temperature=temperature,
                    top_p=request.top_p,
                    stop_seqs=[request.stop] if isinstance(request.stop, str) else request.stop,
                    tool_schemas=[tool.model_dump_json() for tool in tools] or None,
                    tool_choice=_binding.ToolChoice.Auto if tools else _binding.ToolChoice.NoTools,
                )
            )
            yield from _without_call_tag(map(_piece, chunks))
        except ValueError as error:
            raise LocalModelError(f"The local model failed while answering: {error}") from error

    def _room_after(self, prompt: str) -> int:
        length = len(self._runner.tokenize_text(prompt, False, None))
        if length >= self._window:
            # Worded as OpenAI does, so that any client knows it for an overflow. The runner goes by the code.
            raise RequestRefusedError(
                f"This model's maximum context length is {self._window} tokens, and the prompt has {length}. "
                "Shorten the conversation or choose a larger model.",
                code="context_length_exceeded",
            )
        return self._window - length


def _load(folder: Path, template: str) -> Any:
    weight_bytes = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
    with tempfile.NamedTemporaryFile("w", suffix=".jinja", encoding="utf-8") as passthrough:
        # Prompts arrive rendered. The model's template stays as a comment, because the engine
        # searches it to learn how this model marks thinking, tool calls and the end of a turn.
        passthrough.write("{{ messages[0]['content'] }}{# " + template.replace("#}", "") + " #}")
        passthrough.flush()
        return _binding.Runner(
            which=_binding.Which.Plain(model_id=str(folder)),
            jinja_explicit=passthrough.name,
            in_situ_quant="Q8_0" if weight_bytes > _QUANTISE_ABOVE_BYTES else None,
            max_seqs=1,
            # Each cached conversation spares rereading its prompt, and can cost a gigabyte.
            prefix_cache_n=2,
            token_source="none",
        )


def _piece(chunk: Any) -> AnswerChunk:
    choice = chunk.choices[0]
    calls = [
        ChatToolCall(
            id=call.id, function=CalledFunction(name=call.function.name, arguments=call.function.arguments)
        )
        for call in choice.delta.tool_calls or []
    ]
    ending = None
    if choice.finish_reason:
        ending = Ending(choice.finish_reason, chunk.usage.prompt_tokens, chunk.usage.completion_tokens)
    return AnswerChunk(choice.delta.content or "", choice.delta.reasoning_content or "", calls, ending)


def _without_call_tag(pieces: Iterator[AnswerChunk]) -> Iterator[AnswerChunk]:
    """Removes a call's opening tag, which the engine lets through when the model spells it in several tokens."""
    held = ""
    for piece in pieces:
        text, held = held + piece.text, ""
        start = text.rfind("<")
        if start >= 0 and _CALL_TAG.startswith(text[start:].rstrip()):
            if piece.tool_calls:
                text = text[:start]
            elif not piece.ending:
                text, held = text[:start], text[start:]
        yield replace(piece, text=text)
