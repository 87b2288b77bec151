"""Imports litellm with the settings that we need, and gets its first, slow call over with."""

import asyncio
import importlib
import json
import logging
import os
import sys
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any
from uuid import uuid4

import aiohttp
import httpx

from clawbus_common.runtime.footprint import defer_exports
from clawbus_runner.speech.formats import as_pcm, as_wav

SWITCHES = {
    # Otherwise the import fetches two files from the network and loads any `.env` that it finds.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    # OpenAI-style providers then take the same HTTP client as all others, and skip the slower SDK.
    "EXPERIMENTAL_OPENAI_BASE_LLM_HTTP_HANDLER": "True",
}


class _TokenizerOnDemand:
    """litellm hands every call a tokenizer of 40 MB, which only a few providers' routes use."""

    def __getattr__(self, name: str) -> Any:
        from litellm.litellm_core_utils.default_encoding import encoding

        return getattr(encoding, name)


def import_litellm() -> Any:
    os.environ.update(SWITCHES)
    defer_exports("openai.types")
    litellm: Any = importlib.import_module("litellm")
    litellm.main.encoding = _TokenizerOnDemand()
    # Another tokenizer's vocabulary, of 20 MB, left over from making a string of it.
    vars(litellm.utils).pop("json_data", None)
    litellm.disable_hf_tokenizer_download = True
    # Where a provider reports no usage, we make our own estimate, which loads no tokenizer.
    litellm.disable_token_counter = True
    litellm.suppress_debug_info = True
    # A table or a row of zeros repeats one chunk legitimately, and `max_tokens` ends a real loop.
    litellm.REPEATED_STREAMING_CHUNK_LIMIT = sys.maxsize
    # The choice of proxy is `Network`'s. Where litellm makes a session of its own, that reads the variables.
    litellm.disable_aiohttp_trust_env = True
    litellm.aiohttp_trust_env = True
    # Its own messages quote requests, and we report each failure ourselves.
    logging.getLogger("LiteLLM").disabled = True
    return litellm


def quiet_bookkeeper(model: str, messages: list[Any]) -> Any:
    """Takes the place of litellm's own, which prices and logs each call for callbacks that we do not have."""
    return _quiet_logging()(model, messages, False, "acompletion", datetime.now(), uuid4().hex, "")  # noqa: DTZ005


@cache
def _quiet_logging() -> Any:
    from litellm.litellm_core_utils.litellm_logging import Logging

    class Quiet(Logging):  # type: ignore[misc]
        def response_cost_calculator(self, *_: Any, **__: Any) -> None: ...
        def pre_call(self, *_: Any, **__: Any) -> None: ...
        def post_call(self, *_: Any, **__: Any) -> None: ...
        def handle_sync_success_callbacks_for_async_calls(self, *_: Any, **__: Any) -> None: ...
        async def async_success_handler(self, *_: Any, **__: Any) -> None: ...

    return Quiet


def client_for(http: httpx.AsyncClient) -> Any:
    from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

    return AsyncHTTPHandler(client=http)


def speech_client(http: httpx.AsyncClient, base_url: str, api_key: str, headers: Mapping[str, str]) -> Any:
    """For OpenAI-style audio, where litellm would drop a provider's headers."""
    from openai import AsyncOpenAI

    transport: Any = http
    return AsyncOpenAI(
        base_url=base_url, api_key=api_key, default_headers=headers, http_client=transport, max_retries=0
    )


def offer_to_responses_route(litellm: Any, client: Any) -> None:
    """That route drops the client that it is given, and takes this entry of a cache, which expires."""
    litellm.in_memory_llm_clients_cache.set_cache("async_httpx_clientssl_verify_Noneopenai", client)


def takes_responses_route(request: Mapping[str, Any]) -> bool:
    """litellm also sends some models' calls there unasked."""
    from litellm.responses.bridge_check import responses_api_bridge_check

    route, _, model = request["model"].partition("/")
    given = {name: request.get(name) for name in ("tools", "reasoning_effort", "api_base")}
    return bool(responses_api_bridge_check(model, route, **given)[0].get("mode") == "responses")


def transport_for(session: aiohttp.ClientSession) -> httpx.AsyncBaseTransport:
    from litellm.llms.custom_httpx.aiohttp_transport import LiteLLMAiohttpTransport
    from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

    transport: httpx.AsyncBaseTransport = LiteLLMAiohttpTransport(session, ssl_verify=get_ssl_configuration())
    return transport


async def rehearse(litellm: Any) -> None:
    """Makes a plain call and a streamed one that never leave the process. Each loads more of litellm."""

    def answer(request: httpx.Request) -> httpx.Response:
        streamed = json.loads(request.content).get("stream")
        choice = {"index": 0, "finish_reason": "stop", "delta" if streamed else "message": {"content": "hi"}}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        body = json.dumps({"id": "1", "created": 1, "model": "none", "choices": [choice], "usage": usage})
        return httpx.Response(200, text=f"data: {body}\n\ndata: [DONE]\n\n" if streamed else body)

    async with httpx.AsyncClient(transport=httpx.MockTransport(answer), trust_env=False) as http:
        request = {
            "model": "openai/none",
            "api_base": "http://rehearsal.invalid",
            "api_key": "none",
            "messages": [{"role": "user", "content": "hi"}],
            "client": client_for(http),
        }
        await litellm.acompletion(**request)
        litellm.stream_chunk_builder(
            [chunk async for chunk in await litellm.acompletion(**request, stream=True)]
        )


async def rehearse_speech(litellm: Any) -> None:
    """The same for hearing and speaking."""
    from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

    # It keeps the certificates, which take longer to read than all the rest.
    await asyncio.to_thread(get_ssl_configuration)
    silence = as_wav(bytes(320), 16_000)

    def answer(request: httpx.Request) -> httpx.Response:
        if request.url.path.endswith("speech"):
            return httpx.Response(200, content=silence)
        return httpx.Response(200, json={"text": "hi"})

    async with httpx.AsyncClient(transport=httpx.MockTransport(answer), trust_env=False) as http:
        client = speech_client(http, "http://rehearsal.invalid", "none", {})
        request = {"model": "openai/none", "api_key": "none", "client": client}
        await litellm.atranscription(**request, file=("speech.wav", silence, "audio/wav"))
        await litellm.aspeech(**request, input="hi", voice="none")
    await asyncio.to_thread(as_pcm, silence, "audio/wav", 24_000, 1)
