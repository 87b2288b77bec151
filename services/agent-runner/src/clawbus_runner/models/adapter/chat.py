"""Calls a chat or embedding model through litellm."""

import asyncio
from collections.abc import Sequence
from typing import Any, Self
from urllib.parse import urlsplit

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.models import Models
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Usage
from clawbus_common.events.request_format import Prompt
from clawbus_common.events.session import Json, ModelSpec, Thinking
from clawbus_runner.local import catalog
from clawbus_runner.models.adapter.answer_reader import AnswerReader, OnText
from clawbus_runner.models.adapter.internals import client_for, set_responses_client, takes_responses_route
from clawbus_runner.models.adapter.providers import Providers, call_options
from clawbus_runner.models.adapter.setup import import_litellm, warm_up_chat
from clawbus_runner.models.adapter.speech import SpeechModels
from clawbus_runner.models.catalogue import quirks
from clawbus_runner.models.catalogue.openrouter_names import through_openrouter
from clawbus_runner.models.catalogue.quirks import Workaround
from clawbus_runner.models.catalogue.routes import Target
from clawbus_runner.models.failures.faults import ProviderFault
from clawbus_runner.models.parsing.answers import Answer
from clawbus_runner.models.parsing.exchange import Exchange, recording
from clawbus_runner.models.requests.dialects import disable_storage, for_target
from clawbus_runner.models.requests.thinking import thinking_parameters
from clawbus_runner.models.requests.workarounds import Workarounds, suggested_by
from clawbus_runner.money.usage import Price

ASSUMED_WINDOW = 128_000
ASSUMED_MAX_TOKENS = 8192
LONGEST_DEFAULT_ANSWER = 16_384
SAMPLING = {"temperature": "temperature", "topP": "top_p"}
OPENAI = "https://api.openai.com"


class LiteLLM:
    """Describes, prices and calls models. It knows nothing of budgets: turns use it through `MeteredModels`."""

    def __init__(self, litellm: Any, config: LiveConfig) -> None:
        self._litellm = litellm
        self._config = config
        self._providers = Providers(litellm, config)
        self._client = client_for(self._providers.http)
        self._reader = AnswerReader(litellm)
        self._workarounds = Workarounds()
        self.speech = SpeechModels(litellm, config, self._providers)

    @classmethod
    async def load(cls, config: LiveConfig) -> Self:
        """Imports and warms up litellm, and returns the adapter. The import takes seconds, so it runs in a thread."""
        litellm = await asyncio.to_thread(import_litellm)
        await warm_up_chat(litellm)
        return cls(litellm, config)

    async def aclose(self) -> None:
        await self.speech.aclose()
        await self._providers.aclose()

    def describe(self, ref: str) -> ModelSpec:
        """Returns a model's window, longest answer and abilities: from the config, the catalogue, or our
        assumptions.
        """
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
        """Raises `ClawbusError` unless `ref` names a provider that we can call."""
        if not self._providers.is_local(ref):
            models = self._config.current.models
            self._providers.routes.route(through_openrouter(ref, models, self._config.environment), models)

    def price(self, ref: str) -> Price | None:
        return self._providers.price(ref)

    def most_tools(self, ref: str) -> int | None:
        """Returns how many tools one request may offer, or `None` for no limit."""
        models = self._config.current.models
        if self._providers.is_local(ref):
            return None
        try:
            route = self._providers.routes.route(
                through_openrouter(ref, models, self._config.environment), models
            )
        except ClawbusError:
            return None
        return quirks.MOST_TOOLS.get(route, quirks.USUAL_MOST_TOOLS)

    async def complete(
        self,
        prompt: Prompt,
        max_tokens: int,
        agent_id: str,
        on_text: OnText | None,
        *,
        thinking: Thinking | None = None,
        received: list[Any] | None = None,
    ) -> Answer:
        """Makes a chat call, streamed if there is an `on_text`. Raises `ProviderFault`.

        A stream's chunks are added to `received` as they come. Whether to try again is the core's decision, and
        belongs in the log. Only a request that was refused for an optional part is sent again here, without that
        part.
        """
        target = await self._providers.target(prompt.model)

        def request_with(applied: frozenset[Workaround]) -> Json:
            messages = self._workarounds.without_refused_reasoning(
                prompt.messages, every="reasoning" in applied
            )
            sent = Prompt(prompt.model, messages, prompt.tools)
            return self._request(
                sent, target, max_tokens, agent_id, thinking, applied, streamed=bool(on_text)
            )

        applied = self._workarounds.known_for(target, thinking)
        while True:
            request = request_with(applied)
            exchange = Exchange(streamed="stream" in request)
            set_responses_client(self._litellm, self._client)
            try:
                with recording(exchange):
                    answer = await self._reader.answer(request, prompt, exchange, on_text, received)
            except ProviderFault:
                raise
            except Exception as error:
                fault = self._providers.fault(error, prompt.model, target, exchange)
                options = (
                    [] if fault.cause == "overflow" else [applied | {each} for each in suggested_by(exchange)]
                )
                if not (helpful := [each for each in options if request_with(each) != request_with(applied)]):
                    raise fault from None
                applied = helpful[0]
            else:
                self._workarounds.remember(target, thinking, applied, prompt.messages)
                return answer

    def _request(
        self,
        prompt: Prompt,
        target: Target,
        max_tokens: int,
        agent_id: str,
        thinking: Thinking | None,
        applied: frozenset[Workaround],
        *,
        streamed: bool,
    ) -> Json:
        """Builds the arguments of `litellm.acompletion`."""
        messages, tools = for_target(prompt, target, takes_reasoning="reasoning" not in applied)
        reasoning = thinking_parameters(
            None if "switch" in applied else thinking,
            target,
            messages,
            max_tokens,
            may_unbind="binding" not in applied,
        )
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
            "max_completion_tokens" if "max_tokens" in applied else "max_tokens": max_tokens,
            "drop_params": True,
        }
        if streamed or "stream" in applied:
            request["stream"] = True
            if "stream_options" not in applied:
                request["stream_options"] = {"include_usage": True}
        if target.route == "ollama_chat":
            # Ollama's own window is a few thousand tokens, and it drops the rest without a word.
            request["num_ctx"] = self.describe(prompt.model).context_window
            # litellm would ask the server about a model that it does not know, blocking the event loop.
            entry = {"litellm_provider": target.route, "mode": "chat"}
            self._litellm.model_cost.setdefault(request["model"], entry)
        elif takes_responses_route(request):
            disable_storage(request, may_reason=target.reasons is not False and "include" not in applied)
        elif target.route == "openai" and urlsplit(target.base_url or OPENAI).hostname == "api.openai.com":
            # Newer accounts store chat completions too. Others who speak the format may not know the field.
            request["store"] = False
        return request

    async def embed(
        self, ref: str, providers: Models, texts: Sequence[str], seconds: float
    ) -> tuple[list[list[float]], Usage]:
        """Returns a vector for each text, and the usage.

        Raises `ProviderFault`, or `ClawbusError` for an unknown provider or a missing key.
        """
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

    def _sampling(self, ref: str, agent_id: str) -> Json:
        agents = self._config.current.agents
        agent, extras = agents.find(agent_id), agents.defaults.models.get(ref)
        params = (extras.params if extras else {}) | (agent.params if agent else {})
        return {name: params[key] for key, name in SAMPLING.items() if key in params}
