"""Makes one chat call through litellm, and checks that its answer was not cut, refused or withheld."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from clawbus_common.events.request_format import Prompt
from clawbus_common.events.session import Json
from clawbus_common.text.i18n import tr
from clawbus_runner.models.adapter.internals import has_ended, raw_chunks
from clawbus_runner.models.catalogue import quirks
from clawbus_runner.models.failures.explanations import BROKE_OFF, BROKEN_CALL
from clawbus_runner.models.failures.faults import ProviderFault
from clawbus_runner.models.parsing.answers import Answer, RawAnswer, joined_details, parse_answer
from clawbus_runner.models.parsing.arguments import well_formed
from clawbus_runner.models.parsing.drafts import DraftFilter
from clawbus_runner.models.parsing.exchange import Exchange
from clawbus_runner.models.parsing.inline_reasoning import starts_in_reasoning
from clawbus_runner.models.parsing.streamed_calls import CallFragment, calls_from
from clawbus_runner.models.parsing.usage import read_usage
from clawbus_runner.money.usage import ReportedUsage

OnText = Callable[[str], Awaitable[None]]


class NoAnswer(Exception):
    """A status of 200 came with an error or a web page in place of an answer. The exchange says which."""


class AnswerReader:
    """Makes chat calls, plain or streamed, and returns their answers."""

    def __init__(self, litellm: Any) -> None:
        self._litellm = litellm
        self._starting_in_reasoning: set[str] = set()
        """The models whose latest answer began inside a `<think>` block."""

    async def answer(
        self,
        request: Json,
        prompt: Prompt,
        exchange: Exchange,
        on_text: OnText | None,
        received: list[Any] | None,
    ) -> Answer:
        """Sends `request`, passing streamed text to `on_text` and chunks to `received`.

        Raises `ProviderFault` for an answer that is of no use, and passes litellm's errors on.
        """
        draft = DraftFilter(
            may_start_in_reasoning=prompt.model in self._starting_in_reasoning
            or quirks.family_of(prompt.model).starts_in_reasoning
        )

        async def show(delta: Any) -> None:
            apart = bool(getattr(delta, "reasoning_content", None))
            if on_text and (text := draft.feed(delta.content or "", reasoned_apart=apart)):
                await on_text(well_formed(text))

        # A limit on the socket would not do: a provider can send keep-alive lines for ever.
        async with asyncio.timeout(request["timeout"]) as limit:
            if exchange.streamed:
                raw = await self._stream(request, exchange, [] if received is None else received, show, limit)
            else:
                raw = await self._whole(request)
        answer = parse_answer(_checked(raw, prompt, exchange), prompt)
        if starts_in_reasoning(answer.message.get("content") or ""):
            self._starting_in_reasoning.add(prompt.model)
        else:
            self._starting_in_reasoning.discard(prompt.model)
        if on_text and (text := draft.rest_of(answer.text)):
            await on_text(text)
        return answer

    async def _whole(self, request: Json) -> RawAnswer:
        response = await self._litellm.acompletion(**request)
        answer = _raw_answer(response, read_usage(response))
        calls = answer.message.get("tool_calls")
        if calls and answer.finish_reason == "length" and "claude" in request["model"]:
            # Anthropic closes the object of a call that it cut off.
            calls[-1]["function"]["arguments"] = ""
        return answer

    async def _stream(
        self,
        request: Json,
        exchange: Exchange,
        chunks: list[Any],
        show: Callable[[Any], Awaitable[None]],
        limit: asyncio.Timeout,
    ) -> RawAnswer:
        stream, loop = await self._litellm.acompletion(**request), asyncio.get_running_loop()
        try:
            async for chunk in stream:
                limit.reschedule(loop.time() + request["timeout"])
                chunks.append(chunk)
                if chunk.choices:
                    await show(chunk.choices[0].delta)
        finally:
            with suppress(Exception):
                await stream.aclose()
        deltas = [chunk.choices[0].delta for chunk in chunks if chunk.choices]
        pieces = [
            CallFragment(call.index, call.id or "", call.function.name or "", call.function.arguments or "")
            for delta in deltas
            for call in delta.tool_calls or ()
        ]
        response = self._litellm.stream_chunk_builder(chunks, messages=request["messages"])
        answer = _raw_answer(response, read_usage(response, raw_chunks(stream)))
        # litellm 1.108 takes any chunk of Gemini's for a last one.
        if not has_ended(stream) or (exchange.is_gemini and not exchange.ending):
            return RawAnswer(answer.message, "", answer.reported)
        # litellm would merge calls that share an index, and leave out OpenRouter's signed reasoning.
        answer.message["tool_calls"] = calls_from(pieces)
        details = [piece for delta in deltas for piece in getattr(delta, "reasoning_details", None) or ()]
        answer.message["reasoning_details"] = joined_details(details)
        return answer


def _raw_answer(response: Any, reported: ReportedUsage) -> RawAnswer:
    """Takes the first choice out of litellm's response."""
    if not response or not response.choices:
        return RawAnswer({}, "", reported)
    choice = response.choices[0]
    return RawAnswer(choice.message.model_dump(exclude_none=True), choice.finish_reason or "stop", reported)


def _checked(answer: RawAnswer, prompt: Prompt, exchange: Exchange) -> RawAnswer:
    """Returns a usable answer with its true finish reason, and raises for any other."""
    ending = exchange.ending or answer.finish_reason
    reported = answer.reported if answer.reported.usage.input_tokens else None
    if exchange.error or (not answer.finish_reason and "html" in exchange.headers.get("content-type", "")):
        raise NoAnswer
    if ending in quirks.BROKEN_ENDINGS:
        raise ProviderFault("transient", tr(BROKE_OFF), billed=True, reported=reported)
    if exchange.refusal.strip() or {ending, answer.finish_reason} & quirks.REFUSED_ENDINGS:
        why = well_formed(exchange.refusal.strip()) or ending
        reason = tr("it refused to answer ({why}).", why=why)
        text = parse_answer(answer, prompt).text.strip() or well_formed(exchange.gemini_text)
        if text and text not in why:
            reason = tr(
                "it refused to answer ({why}). Before the refusal, it wrote:\n\n{text}", why=why, text=text
            )
        raise ProviderFault("refusal", reason, billed=True, reported=reported, cause="moderation")
    if ending in quirks.BROKEN_CALL_ENDINGS and not answer.message.get("tool_calls"):
        reason = tr("{problem} ({said}).", problem=tr(BROKEN_CALL), said=ending)
        raise ProviderFault("transient", reason, billed=True, reported=reported)
    if not answer.finish_reason:
        # The usage of a stream that was cut is only that of its start.
        whole = None if exchange.streamed else reported
        raise ProviderFault("transient", tr(BROKE_OFF), billed=True, reported=whole)
    # litellm says `tool_calls` wherever there are some, even if the last was cut off.
    cut_short = ending.lower() in ("length", "max_tokens", "max_output_tokens")
    return RawAnswer(answer.message, "length", answer.reported) if cut_short else answer
