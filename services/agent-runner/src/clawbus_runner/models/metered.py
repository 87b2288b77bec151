"""The one path to a model. Every call is covered by a reservation, traced, and settled here."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from opentelemetry.trace import Span, SpanKind

from clawbus_common.contracts.search import Embeddings, EmbeddingsRequest
from clawbus_common.contracts.speech import SpeechRequest
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Origin, Usage
from clawbus_common.events.money import Charge
from clawbus_common.events.request_format import Prompt
from clawbus_common.events.session import ModelFailed, ModelRequested, ModelResponded, ModelSpec
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr
from clawbus_runner.core import tokens
from clawbus_runner.models.adapter.chat import LiteLLM
from clawbus_runner.models.catalogue.speech_units import (
    LONGEST_SPEECH_SECONDS,
    MOST_SECONDS_A_CHARACTER,
    Recording,
    usage_of_speaking,
)
from clawbus_runner.models.embedding import packed, providers_for
from clawbus_runner.models.failures.faults import ProviderFault
from clawbus_runner.models.parsing.answers import Answer, as_event
from clawbus_runner.models.parsing.usage import corrected, tokens_streamed, tokens_written
from clawbus_runner.money.ledger import Ledger, OverBudget
from clawbus_runner.money.spending import Spending, spend
from clawbus_runner.money.usage import ReportedUsage
from clawbus_runner.speech.formats import as_pcm

COOLDOWN_SECONDS = 60.0
LONGEST_COOLDOWN_SECONDS = 3600.0


@dataclass(frozen=True)
class ModelCall:
    """One chat call that a session has requested, with whom it is for."""

    request: ModelRequested
    prompt: Prompt
    agent_id: str
    session_key: str
    origin: Origin
    on_text: Callable[[str], Awaitable[None]] | None
    delegated: bool = False


class MeteredModels:
    """Calls models within the budgets and the limit on concurrent calls, and notes which have failed lately."""

    def __init__(self, service: Service, adapter: LiteLLM, ledger: Ledger) -> None:
        self.ledger = ledger
        self._service = service
        self._adapter = adapter
        most = service.config.current.agents.defaults.max_concurrent
        # Delegated work has slots of its own, so that no number of slow children holds up a chat.
        self._slots = {delegated: asyncio.Semaphore(most) for delegated in (False, True)}
        self._cool_until: dict[str, float] = {}

    def describe(self, ref: str) -> ModelSpec:
        return self._adapter.describe(ref)

    def check(self, ref: str) -> None:
        self._adapter.check(ref)

    def cooling(self) -> tuple[str, ...]:
        """Returns the models that failed lately, and are to be passed over for now."""
        now = time.monotonic()
        return tuple(sorted(ref for ref, until in self._cool_until.items() if until > now))

    async def call(self, call: ModelCall) -> ModelResponded | ModelFailed:
        """Makes a chat call, and returns its result as an event. A provider's failure or a spent budget is one too."""
        request = call.request
        if request.wait_seconds:
            await asyncio.sleep(request.wait_seconds)
        name = f"{subjects.session(call.session_key)} {request.id}"
        charge = self.charge(name, call.agent_id, call.origin, request.model, request.purpose)
        price = self._adapter.price(request.model)
        try:
            # The reservation comes before the slot, so that waiting for one budget holds up no other.
            async with (
                spend(
                    self.ledger, price, charge, call.origin, request.input_tokens, request.max_tokens
                ) as spending,
                self._slots[call.delegated],
            ):
                with self._span("chat", charge, call.origin, spending) as span:
                    span.set_attribute("gen_ai.request.max_tokens", spending.max_tokens)
                    answer = await self._complete(call, spending)
                    span.set_attribute("gen_ai.response.finish_reasons", [answer.finish_reason])
                    event = as_event(request, call.prompt, answer)
        except OverBudget as error:
            return ModelFailed(request=request.id, model=request.model, fault="budget", reason=str(error))
        except ProviderFault as error:
            return self._failed(request, error)
        self._cool_until.pop(request.model, None)
        return event.model_copy(update={"purpose": request.purpose})

    def charge(self, call: str, agent_id: str, origin: Origin, model: str, purpose: str) -> Charge:
        """Returns a charge for today that has no amount yet."""
        return Charge(
            call=call,
            agent_id=agent_id,
            audience=str(origin.audience or OWNER),
            cause=origin.cause,
            model=model,
            purpose=purpose,
            day=self.ledger.today,
        )

    @contextmanager
    def _span(self, operation: str, charge: Charge, origin: Origin, spending: Spending) -> Iterator[Span]:
        """Traces the time in which the provider may be at work, and notes in `spending` whether a failure is billed."""
        provider, _, model_id = charge.model.partition("/")
        attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model_id,
            "gen_ai.agent.id": charge.agent_id,
        }
        with self._service.tracer.span(
            f"{operation} {model_id}", origin.trace, attributes, SpanKind.CLIENT
        ) as span:
            spending.begin()
            try:
                yield span
            except ProviderFault as error:
                if error.finished:
                    spending.received_tokens = spending.max_tokens
                # A stream that had begun is billed, whatever error ends it.
                if not (error.billed or spending.received_tokens):
                    spending.cost_nothing()
                raise
            usage = spending.reported.usage if spending.reported else Usage()
            span.set_attributes(
                {
                    "gen_ai.usage.input_tokens": usage.input_tokens,
                    "gen_ai.usage.output_tokens": usage.output_tokens,
                    "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
                }
            )

    async def embed(self, request: EmbeddingsRequest) -> Embeddings:
        """Embeds texts. It takes no slot, so that indexing holds up no turn."""
        providers = providers_for(self._service.config.current, request)
        origin = Origin(cause=f"embedding:{uuid.uuid4().hex}", audience=request.audience)
        charge = self.charge(origin.cause, request.agent_id, origin, request.model, "embeddings")
        estimate = Usage(input_tokens=sum(map(tokens.count, request.texts)))
        price = self._adapter.price(request.model)
        try:
            async with spend(self.ledger, price, charge, origin, estimate.input_tokens, 0) as spending:
                with self._span("embeddings", charge, origin, spending):
                    vectors, usage = await self._adapter.embed(
                        request.model, providers, request.texts, request.timeout_seconds
                    )
                    spending.reported = corrected(ReportedUsage(usage), estimate)
        except ProviderFault as error:
            if error.fault in ("rejected", "overflow"):
                return Embeddings(refusal=str(error))
            raise ClawbusError(tr("The call failed: {error}", error=error)) from None
        return await asyncio.to_thread(packed, vectors, len(request.texts))

    async def transcribe(self, model: str, recording: Recording, agent_id: str, origin: Origin) -> str:
        """Returns a recording's words. Raises `ClawbusError`."""
        charge = self.charge(f"speech:{uuid.uuid4().hex}", agent_id, origin, model, "transcription")
        price, estimate = self._adapter.speech.transcription_price(model), recording.estimate
        try:
            async with spend(
                self.ledger, price, charge, origin, estimate.input_tokens, estimate.output_tokens, whole=True
            ) as spending:
                with self._span("transcription", charge, origin, spending):
                    words, usage = await self._adapter.speech.transcribe(model, recording)
                    spending.reported = corrected(ReportedUsage(usage), estimate)
        except ProviderFault as error:
            raise ClawbusError(tr("{model} failed: {error}", model=model, error=error)) from None
        return words

    async def speak(self, model: str, voice: str | None, request: SpeechRequest) -> bytes:
        """Returns a text as mono 16-bit PCM. Raises `ClawbusError`."""
        text, origin = request.text, request.origin
        charge = self.charge(f"speech:{uuid.uuid4().hex}", request.agent_id, origin, model, "speech")
        price = self._adapter.speech.speaking_price(model)
        most = usage_of_speaking(text, len(text) * MOST_SECONDS_A_CHARACTER)
        try:
            async with spend(
                self.ledger, price, charge, origin, most.input_tokens, most.output_tokens, whole=True
            ) as spending:
                with self._span("speech", charge, origin, spending):
                    audio = await self._adapter.speech.speak(model, text, voice)
                    try:
                        pcm = await asyncio.to_thread(as_pcm, *audio, request.rate, LONGEST_SPEECH_SECONDS)
                    except ClawbusError as error:
                        reason = tr("its answer cannot be played: {error}.", error=error)
                        raise ProviderFault("transient", reason, billed=True, finished=True) from None
                    spending.reported = ReportedUsage(usage_of_speaking(text, len(pcm) / 2 / request.rate))
        except ProviderFault as error:
            raise ClawbusError(tr("{model} failed: {error}", model=model, error=error)) from None
        return pcm

    async def _complete(self, call: ModelCall, spending: Spending) -> Answer:
        """Makes the call, and notes in `spending` what it used, however it ends."""
        request = call.request
        received: list[Any] = []
        try:
            async with asyncio.timeout(request.timeout_seconds):
                answer = await self._adapter.complete(
                    call.prompt,
                    spending.max_tokens,
                    call.agent_id,
                    call.on_text,
                    thinking=request.thinking,
                    received=received,
                )
        except BaseException as error:
            spending.received_tokens = tokens_streamed(received)
            if isinstance(error, TimeoutError):
                raise ProviderFault("transient", tr("it did not answer in time."), billed=True) from None
            if isinstance(error, ProviderFault) and error.reported:
                error.reported = _record_usage(request, spending, error.reported, spending.received_tokens)
            raise
        written, cut_short = tokens_written([answer.message]), answer.finish_reason == "length"
        return replace(answer, reported=_record_usage(request, spending, answer.reported, written, cut_short))

    def _failed(self, request: ModelRequested, error: ProviderFault) -> ModelFailed:
        """Returns the event for a failed call, and starts the model's cooldown if the provider is at fault."""
        # A request that was refused says nothing about the provider's health.
        if error.fault in ("transient", "unusable"):
            pause = min(error.retry_after or COOLDOWN_SECONDS, LONGEST_COOLDOWN_SECONDS)
            self._cool_until[request.model] = time.monotonic() + pause
        return ModelFailed(
            request=request.id,
            model=request.model,
            fault=error.fault,
            reason=str(error),
            retry_after=error.retry_after,
            usage=error.reported.usage if error.reported else Usage(),
        )


def _record_usage(
    request: ModelRequested,
    spending: Spending,
    reported: ReportedUsage,
    written: int,
    cut_short: bool = False,
) -> ReportedUsage:
    """Corrects what a chat call is said to have used, and notes it in `spending`."""
    unseen = spending.possible_tokens if request.thinking not in (None, "off") else 0
    estimate = Usage(input_tokens=request.input_tokens, output_tokens=written)
    spending.reported = corrected(reported, estimate, spending.max_tokens if cut_short else unseen)
    return spending.reported
