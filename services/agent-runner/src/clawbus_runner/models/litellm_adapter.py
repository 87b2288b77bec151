"""Calls a chat or embedding model through litellm."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Self

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.models import Models
from clawbus_common.events.base import Usage
from clawbus_common.events.session import Json, ModelSpec, Thinking
from clawbus_common.requests import Prompt
from clawbus_runner.local import catalog
from clawbus_runner.models.answers import UNUSABLE_ID, Answer, joined_details, well_formed
from clawbus_runner.models.dialects import for_target
from clawbus_runner.models.faults import BROKE_OFF, ProviderFault
from clawbus_runner.models.inline_reasoning import ReasoningFilter
from clawbus_runner.models.litellm_setup import (
    client_for,
    import_litellm,
    offer_to_responses_route,
    quiet_bookkeeper,
    rehearse,
)
from clawbus_runner.models.litellm_speech import SpeechModels
from clawbus_runner.models.providers import Providers, call_options
from clawbus_runner.models.spellings import through_openrouter
from clawbus_runner.models.thinking import thinking_parameters
from clawbus_runner.models.usage import read_usage
from clawbus_runner.money.prices import Price

ASSUMED_WINDOW = 128_000
ASSUMED_MAX_TOKENS = 8192
LONGEST_DEFAULT_ANSWER = 16_384
SAMPLING = {"temperature": "temperature", "topP": "top_p"}
BROKEN_ENDINGS = ("error", "network_error", "insufficient_system_resource")

OnText = Callable[[str], Awaitable[None]]


class LiteLLM:
    def __init__(self, litellm: Any, config: LiveConfig) -> None:
        self._litellm = litellm
        self._config = config
        self._providers = Providers(litellm, config)
        self._client = client_for(self._providers.http)
        self.speech = SpeechModels(litellm, config, self._providers)

    @classmethod
    async def load(cls, config: LiveConfig) -> Self:
        """The import takes seconds, so it happens beside the event loop and before any work is taken."""
        litellm = await asyncio.to_thread(import_litellm)
        await rehearse(litellm)
        return cls(litellm, config)

    async def aclose(self) -> None:
        await self.speech.aclose()
        await self._providers.aclose()

    def describe(self, ref: str) -> ModelSpec:
        ref = through_openrouter(ref, self._config.current.models, self._config.environment)
        _, model = self._config.current.models.lookup(ref)
        if self._providers.is_local(ref):
            profile = catalog.profile(model.id)
            size = "full" if profile.tools else "brief"
            return ModelSpec(
                ref=ref,
                context_window=profile.context_window,
                max_tokens=profile.max_tokens,
                prompt_size=size,
            )
        known = self._providers.routes.catalogue_entry(ref)
        window = model.context_window or known.get("max_input_tokens") or ASSUMED_WINDOW
        window = min(window, model.context_tokens or window)
        longest = model.max_tokens or min(
            known.get("max_output_tokens") or ASSUMED_MAX_TOKENS, LONGEST_DEFAULT_ANSWER
        )
        vision = "image" in model.input if model.input else bool(known.get("supports_vision"))
        return ModelSpec(ref=ref, context_window=window, max_tokens=min(longest, window // 4), vision=vision)

    def check(self, ref: str) -> None:
        """Raises `ClawbusError` unless the name says whom to call."""
        if not self._providers.is_local(ref):
            models = self._config.current.models
            self._providers.routes.route(through_openrouter(ref, models, self._config.environment), models)

    def price(self, ref: str) -> Price | None:
        return self._providers.price(ref)

    async def complete(
        self,
        prompt: Prompt,
        max_tokens: int,
        agent_id: str,
        on_text: OnText | None,
        *,
        thinking: Thinking | None = None,
    ) -> Answer:
        """Raises `ProviderFault`, and never retries: that is the core's decision, and belongs in the log."""
        target = await self._providers.target(prompt.model)
        messages, tools = for_target(prompt, target)
        reasoning = thinking_parameters(thinking, target, messages, max_tokens)
        request = {
            # Claude refuses to sample differently while it thinks.
            **({} if reasoning and target.is_claude else self._sampling(prompt.model, agent_id)),
            **reasoning,
            "model": f"{target.route}/{target.model_id}",
            **call_options(target, target.timeout_seconds),
            # Azure's route takes only its SDK's client, which litellm builds on `aclient_session`.
            "client": None if target.route.startswith("azure") else self._client,
            "messages": messages,
            "tools": tools or None,
            "max_tokens": max_tokens,
            "drop_params": True,
        }
        if target.route == "ollama_chat":
            # Ollama's own window is a few thousand tokens, and it drops the rest without a word.
            request["num_ctx"] = self.describe(prompt.model).context_window
            # litellm would ask the server about a model that it does not know, blocking the event loop.
            entry = {"litellm_provider": target.route, "mode": "chat"}
            self._litellm.model_cost.setdefault(request["model"], entry)
        offer_to_responses_route(self._litellm, self._client)
        try:
            # A limit on the socket would not do: a provider can send keep-alive lines for ever.
            async with asyncio.timeout(target.timeout_seconds) as limit:
                if on_text:
                    return await self._stream(request, on_text, limit)
                bookkeeper = quiet_bookkeeper(request["model"], messages)
                return _answer(await self._litellm.acompletion(**request, litellm_logging_obj=bookkeeper))
        except ProviderFault:
            raise
        except Exception as error:
            raise self._providers.fault(error, prompt.model, target) from None

    async def embed(
        self, ref: str, providers: Models, texts: Sequence[str], seconds: float
    ) -> tuple[list[list[float]], Usage]:
        """Raises `ProviderFault`, or `ClawbusError` for an unknown provider or a missing key."""
        self._providers.export_environment()
        target = self._providers.routes.target(ref, providers, self._config.environment)
        route = target.route.partition("/")[0].removesuffix("_chat")
        try:
            async with asyncio.timeout(seconds):
                response = await self._litellm.aembedding(
                    model=f"{route}/{target.model_id}",
                    input=list(texts),
                    **call_options(target, seconds),
                )
            in_order = sorted(response.data, key=lambda item: item["index"])
            tokens = getattr(response.usage, "prompt_tokens", 0) or 0
            return [item["embedding"] for item in in_order], Usage(input_tokens=tokens)
        except Exception as error:
            raise self._providers.fault(error, ref, target) from None

    async def _stream(self, request: Json, on_text: OnText, limit: asyncio.Timeout) -> Answer:
        stream = await self._litellm.acompletion(
            **request, stream=True, stream_options={"include_usage": True}
        )
        chunks, shown, loop = [], ReasoningFilter(), asyncio.get_running_loop()
        try:
            async for chunk in stream:
                limit.reschedule(loop.time() + request["timeout"])
                chunks.append(chunk)
                if chunk.choices and (text := shown.feed(chunk.choices[0].delta.content or "")):
                    await on_text(well_formed(text))
        finally:
            with suppress(Exception):
                await stream.aclose()
        # litellm makes up a normal ending for a stream that was cut.
        ending = stream.received_finish_reason or stream.intermittent_finish_reason
        if ending is None or ending in BROKEN_ENDINGS:
            raise ProviderFault("transient", BROKE_OFF, billed=True)
        answer = self._put_together(chunks, request["messages"])
        if text := shown.finish(cut_short=answer.finish_reason == "length"):
            await on_text(well_formed(text))
        return answer

    def _put_together(self, chunks: list[Any], messages: list[Json]) -> Answer:
        """litellm would leave out a call that has no id, and OpenRouter's signed reasoning."""
        deltas = [chunk.choices[0].delta for chunk in chunks if chunk.choices]
        first_pieces = {call.index: call for delta in deltas[::-1] for call in delta.tool_calls or ()}
        for call in first_pieces.values():
            call.id = call.id or UNUSABLE_ID
        answer = _answer(self._litellm.stream_chunk_builder(chunks, messages=messages), chunks)
        details = [piece for delta in deltas for piece in getattr(delta, "reasoning_details", None) or ()]
        answer.message["reasoning_details"] = joined_details(details)
        return answer

    def _sampling(self, ref: str, agent_id: str) -> Json:
        agents = self._config.current.agents
        agent, extras = agents.find(agent_id), agents.defaults.models.get(ref)
        params = (extras.params if extras else {}) | (agent.params if agent else {})
        return {name: params[key] for key, name in SAMPLING.items() if key in params}


def _answer(response: Any, chunks: Sequence[Any] = ()) -> Answer:
    if not response or not response.choices:
        raise ProviderFault("transient", "the provider sent no answer.", billed=True)
    choice = response.choices[0]
    aside = getattr(choice, "provider_specific_fields", None) or {}
    if aside.get("native_finish_reason") in BROKEN_ENDINGS:
        raise ProviderFault("transient", BROKE_OFF, billed=True)
    message = choice.message.model_dump(exclude_none=True)
    return Answer(message, choice.finish_reason or "stop", read_usage(response, chunks))
