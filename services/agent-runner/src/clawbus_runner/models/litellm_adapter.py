"""Calls a model through litellm."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self
from urllib.parse import urlsplit

import httpx

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.models import Models
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Usage
from clawbus_common.events.session import Json, ModelSpec, Thinking
from clawbus_common.requests import Prompt
from clawbus_runner.local import catalog
from clawbus_runner.local.errors import LocalModelError
from clawbus_runner.local.pool import LocalModels
from clawbus_runner.models.answers import UNUSABLE_ID, Answer, joined_details, well_formed
from clawbus_runner.models.dialects import for_target
from clawbus_runner.models.faults import BROKE_OFF, ProviderFault, classify
from clawbus_runner.models.inline_reasoning import ReasoningFilter
from clawbus_runner.models.litellm_setup import (
    client_for,
    import_litellm,
    offer_to_responses_route,
    quiet_bookkeeper,
    rehearse,
    rehearse_speech,
    speech_client,
    transport_for,
)
from clawbus_runner.models.network import Network
from clawbus_runner.models.routes import Routes, Target, key_variable
from clawbus_runner.models.speech import (
    USUAL_VOICES,
    WAV_ROUTES,
    Recording,
    price_by_the_second,
    price_of_speaking,
    usage_of,
)
from clawbus_runner.models.spellings import through_openrouter
from clawbus_runner.models.thinking import thinking_parameters
from clawbus_runner.money.prices import Price, price_of
from clawbus_runner.speech.local import Child, LocalSpeech, voice_source

ASSUMED_WINDOW = 128_000
ASSUMED_MAX_TOKENS = 8192
LONGEST_DEFAULT_ANSWER = 16_384
LOCAL_TIMEOUT_SECONDS = 900
TRANSCRIPTION_SECONDS = 180
SPEAKING_SECONDS = 60
SAMPLING = {"temperature": "temperature", "topP": "top_p"}
BROKEN_ENDINGS = ("error", "network_error", "insufficient_system_resource")

OnText = Callable[[str], Awaitable[None]]


class LiteLLM:
    def __init__(self, litellm: Any, config: LiveConfig) -> None:
        self._litellm = litellm
        self._config = config
        self._routes = Routes(litellm)
        self._local = LocalModels()
        self._local_speech = LocalSpeech(config)
        self._exported: Mapping[str, str] = {}
        self._http = httpx.AsyncClient(transport=Network(config, transport_for), trust_env=False)
        self._client = client_for(self._http)
        litellm.aclient_session = self._http

    @classmethod
    async def load(cls, config: LiveConfig) -> Self:
        """The import takes seconds, so it happens beside the event loop and before any work is taken."""
        litellm = await asyncio.to_thread(import_litellm)
        await rehearse(litellm)
        return cls(litellm, config)

    async def aclose(self) -> None:
        await self._local.aclose()
        await self._local_speech.aclose()
        await self._http.aclose()
        await self._litellm.close_litellm_async_clients()

    def describe(self, ref: str) -> ModelSpec:
        ref = through_openrouter(ref, self._config.current.models, self._config.environment)
        _, model = self._config.current.models.lookup(ref)
        if self._is_local(ref):
            profile = catalog.profile(model.id)
            size = "full" if profile.tools else "brief"
            return ModelSpec(
                ref=ref,
                context_window=profile.context_window,
                max_tokens=profile.max_tokens,
                prompt_size=size,
            )
        known = self._routes.catalogue_entry(ref)
        window = model.context_window or known.get("max_input_tokens") or ASSUMED_WINDOW
        window = min(window, model.context_tokens or window)
        longest = model.max_tokens or min(
            known.get("max_output_tokens") or ASSUMED_MAX_TOKENS, LONGEST_DEFAULT_ANSWER
        )
        vision = "image" in model.input if model.input else bool(known.get("supports_vision"))
        return ModelSpec(ref=ref, context_window=window, max_tokens=min(longest, window // 4), vision=vision)

    def check(self, ref: str) -> None:
        """Raises `ClawbusError` unless the name says whom to call."""
        if not self._is_local(ref):
            models = self._config.current.models
            self._routes.route(through_openrouter(ref, models, self._config.environment), models)

    def price(self, ref: str) -> Price | None:
        return price_of(self._litellm, self._config.current.models, ref)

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
        target = await self._target(prompt.model)
        messages, tools = for_target(prompt, target)
        reasoning = thinking_parameters(thinking, target, messages, max_tokens)
        request = {
            # Claude refuses to sample differently while it thinks.
            **({} if reasoning and target.is_claude else self._sampling(prompt.model, agent_id)),
            **reasoning,
            "model": f"{target.route}/{target.model_id}",
            "api_base": target.base_url,
            "api_key": target.api_key,
            "extra_headers": dict(target.headers) or None,
            # Azure's route takes only its SDK's client, which litellm builds on `aclient_session`.
            "client": None if target.route.startswith("azure") else self._client,
            "timeout": target.timeout_seconds,
            "messages": messages,
            "tools": tools or None,
            "max_tokens": max_tokens,
            "max_retries": 0,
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
            raise self._fault(error, prompt.model, target) from None

    async def embed(
        self, ref: str, providers: Models, texts: Sequence[str], seconds: float
    ) -> tuple[list[list[float]], Usage]:
        """Raises `ProviderFault`, or `ClawbusError` for an unknown provider or a missing key."""
        self._export_environment()
        target = self._routes.target(ref, providers, self._config.environment)
        route = target.route.partition("/")[0].removesuffix("_chat")
        try:
            async with asyncio.timeout(seconds):
                response = await self._litellm.aembedding(
                    model=f"{route}/{target.model_id}",
                    input=list(texts),
                    api_base=target.base_url,
                    api_key=target.api_key,
                    extra_headers=dict(target.headers) or None,
                    timeout=seconds,
                    max_retries=0,
                )
            in_order = sorted(response.data, key=lambda item: item["index"])
            tokens = getattr(response.usage, "prompt_tokens", 0) or 0
            return [item["embedding"] for item in in_order], Usage(input_tokens=tokens)
        except Exception as error:
            raise self._fault(error, ref, target) from None

    async def prepare_speech(self) -> None:
        """Loads what the config's speech models need, so that the first words are answered as fast as any."""
        config = self._config.current
        speech = config.terminals.speech
        if speech.tts:
            await rehearse_speech(self._litellm)
        if speech.stt and self._is_local(ref := config.model_ref(speech.stt)):
            await self._ears(ref)
        if speech.tts and self._is_local(ref := config.model_ref(speech.tts)):
            await self._mouth(ref, speech.voice)

    async def _ears(self, ref: str) -> Child:
        return await self._local_speech.child("stt", ref.removeprefix("local/"))

    async def _mouth(self, ref: str, voice: str | None) -> Child:
        language = self._config.current.terminals.speech.language
        return await self._local_speech.child(
            "tts", voice_source(ref.removeprefix("local/"), voice, language)
        )

    def _speech_client(self, target: Target) -> Any:
        if (
            target.route.partition("/")[0] == "openai"
            and target.headers
            and target.base_url
            and target.api_key
        ):
            return speech_client(self._http, target.base_url, target.api_key, target.headers)
        return None

    def speech_price(self, ref: str) -> Price | None:
        per_second = self._per_second(ref)
        return price_by_the_second(per_second) if per_second else self.price(ref)

    def _per_second(self, ref: str) -> float | None:
        _, model = self._config.current.models.lookup(ref)
        return None if model.cost else self._routes.catalogue_entry(ref).get("input_cost_per_second")

    async def transcribe(self, ref: str, recording: Recording) -> tuple[str, Usage]:
        """Raises `ProviderFault`."""
        if self._is_local(ref):
            words = await (await self._ears(ref)).run(recording.data, recording.language)
            return words.decode(), Usage()
        target = await self._target(ref)
        seconds = min(target.timeout_seconds, TRANSCRIPTION_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                response = await self._litellm.atranscription(
                    model=f"{target.route.partition('/')[0]}/{target.model_id}",
                    file=(recording.name, recording.data, recording.media_type),
                    language=recording.language,
                    client=self._speech_client(target),
                    drop_params=True,
                    api_base=target.base_url,
                    api_key=target.api_key,
                    extra_headers=dict(target.headers) or None,
                    timeout=seconds,
                    max_retries=0,
                )
        except Exception as error:
            raise self._fault(error, ref, target) from None
        reported = getattr(response, "usage", None)
        usage = usage_of(getattr(reported, "seconds", None) or getattr(response, "duration", None) or 0)
        if (heard := getattr(reported, "input_tokens", 0)) and not self._per_second(ref):
            usage = Usage(input_tokens=heard, output_tokens=getattr(reported, "output_tokens", 0))
        return well_formed(response.text or "").strip(), usage

    def speaking_price(self, ref: str) -> Price | None:
        _, model = self._config.current.models.lookup(ref)
        listed = None if model.cost else price_of_speaking(self._routes.catalogue_entry(ref))
        return listed or self.price(ref)

    async def speak(self, ref: str, text: str, voice: str | None) -> tuple[bytes, str]:
        """The audio and its media type. Raises `ProviderFault`."""
        if self._is_local(ref):
            return await (await self._mouth(ref, voice)).run(text.encode(), None), "audio/wav"
        target = await self._target(ref)
        route, seconds = target.route.partition("/")[0], min(target.timeout_seconds, SPEAKING_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                answer = await self._litellm.aspeech(
                    model=f"{route}/{target.model_id}",
                    input=text,
                    client=self._speech_client(target),
                    voice=voice or USUAL_VOICES.get(route),
                    response_format="wav" if route in WAV_ROUTES else None,
                    api_base=target.base_url,
                    api_key=target.api_key,
                    extra_headers=dict(target.headers) or None,
                    timeout=seconds,
                    max_retries=0,
                )
                return await answer.aread(), answer.response.headers.get("content-type", "")
        except Exception as error:
            fault = self._fault(error, ref, target)
        if not voice and "voice" in str(fault).lower():
            raise ProviderFault(fault.fault, f"{fault} Set terminals.speech.voice.", billed=fault.billed)
        raise fault

    def _fault(self, error: Exception, ref: str, target: Target) -> ProviderFault:
        name = ref.partition("/")[0]
        place = urlsplit(target.base_url or "").netloc.rpartition("@")[2] or name
        listed = name in self._config.current.models.providers
        hint = f"models.providers.{name}.apiKey" if listed else f"{key_variable(name)} in the home's .env"
        return classify(error, place, hint, self._config.redactor)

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
        answer = _answer(self._litellm.stream_chunk_builder(chunks, messages=messages))
        details = [piece for delta in deltas for piece in getattr(delta, "reasoning_details", None) or ()]
        answer.message["reasoning_details"] = joined_details(details)
        return answer

    def _is_local(self, ref: str) -> bool:
        # People also give the name `local` to a server of their own.
        return ref.startswith("local/") and "local" not in self._config.current.models.providers

    async def _target(self, ref: str) -> Target:
        models = self._config.current.models
        self._export_environment()
        try:
            if not self._is_local(ref):
                return self._routes.target(ref, models, self._config.environment)
            model_id = ref.partition("/")[2]
            endpoint = await self._local.endpoint(model_id)
        except (ClawbusError, LocalModelError) as error:
            raise ProviderFault("unusable", str(error)) from None
        return Target("openai", model_id, LOCAL_TIMEOUT_SECONDS, endpoint.base_url, endpoint.api_key)

    def _sampling(self, ref: str, agent_id: str) -> Json:
        agents = self._config.current.agents
        agent, extras = agents.find(agent_id), agents.defaults.models.get(ref)
        params = (extras.params if extras else {}) | (agent.params if agent else {})
        return {name: params[key] for key, name in SAMPLING.items() if key in params}

    def _export_environment(self) -> None:
        """litellm finds a cloud's credentials and addresses only in the process's environment."""
        environment = self._config.environment
        if self._exported is not environment:
            for name in self._exported.keys() - environment.keys():
                os.environ.pop(name, None)
            os.environ.update(environment)
            self._exported = environment


def _answer(response: Any) -> Answer:
    if not response or not response.choices:
        raise ProviderFault("transient", "the provider sent no answer.", billed=True)
    choice, usage = response.choices[0], getattr(response, "usage", None)
    aside = getattr(choice, "provider_specific_fields", None) or {}
    if aside.get("native_finish_reason") in BROKEN_ENDINGS:
        raise ProviderFault("transient", BROKE_OFF, billed=True)
    details = getattr(usage, "prompt_tokens_details", None)
    return Answer(
        choice.message.model_dump(exclude_none=True),
        choice.finish_reason or "stop",
        Usage(
            input_tokens=getattr(usage, "prompt_tokens", 0) or 0,
            output_tokens=getattr(usage, "completion_tokens", 0) or 0,
            cache_read_tokens=getattr(details, "cached_tokens", 0) or 0,
            cache_write_tokens=getattr(usage, "cache_creation_input_tokens", 0) or 0,
        ),
    )
