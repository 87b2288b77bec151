"""Imports litellm with the settings that we need, and warms it up."""

import asyncio
import importlib
import json
import logging
import os
import sys
from collections.abc import Mapping
from typing import Any

import httpx

from clawbus_runner.models.adapter.internals import client_for, load_tokenizer_lazily, tls_settings
from clawbus_runner.speech.formats import as_pcm, as_wav

SWITCHES = {
    # Otherwise the import fetches two files from the network and loads any `.env` that it finds.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    # OpenAI-style providers then take the same HTTP client as all others, and skip the slower SDK.
    "EXPERIMENTAL_OPENAI_BASE_LLM_HTTP_HANDLER": "True",
}


def import_litellm() -> Any:
    """Imports and configures litellm, and returns the module. Importing it any other way uses the network."""
    os.environ.update(SWITCHES)
    litellm: Any = importlib.import_module("litellm")
    load_tokenizer_lazily(litellm)
    litellm.disable_hf_tokenizer_download = True
    # Where a provider reports no usage, we make our own estimate, which loads no tokenizer.
    litellm.disable_token_counter = True
    litellm.suppress_debug_info = True
    # A table or a row of zeros repeats one chunk legitimately, and `max_tokens` ends a real loop.
    litellm.REPEATED_STREAMING_CHUNK_LIMIT = sys.maxsize
    # The choice of proxy is `ProviderTransport`'s. Where litellm makes a session of its own, that reads the variables.
    litellm.disable_aiohttp_trust_env = True
    litellm.aiohttp_trust_env = True
    # Its own messages quote requests, and we report each failure ourselves.
    logging.getLogger("LiteLLM").disabled = True
    return litellm


def speech_client(http: httpx.AsyncClient, base_url: str, api_key: str, headers: Mapping[str, str]) -> Any:
    """Returns an SDK client for OpenAI-style audio. Without one, litellm would drop a provider's headers."""
    from openai import AsyncOpenAI

    transport: Any = http
    return AsyncOpenAI(
        base_url=base_url, api_key=api_key, default_headers=headers, http_client=transport, max_retries=0
    )


async def warm_up_chat(litellm: Any) -> None:
    """Makes a plain and a streamed call that never leave the process, so that no turn waits for lazy imports."""

    def answer(request: httpx.Request) -> httpx.Response:
        streamed = json.loads(request.content).get("stream")
        choice = {"index": 0, "finish_reason": "stop", "delta" if streamed else "message": {"content": "hi"}}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        body = json.dumps({"id": "1", "created": 1, "model": "none", "choices": [choice], "usage": usage})
        return httpx.Response(200, text=f"data: {body}\n\ndata: [DONE]\n\n" if streamed else body)

    async with httpx.AsyncClient(transport=httpx.MockTransport(answer), trust_env=False) as http:
        request = {
            "model": "openai/none",
            "api_base": "http://warm-up.invalid",
            "api_key": "none",
            "messages": [{"role": "user", "content": "hi"}],
            "client": client_for(http),
        }
        await litellm.acompletion(**request)
        litellm.stream_chunk_builder(
            [chunk async for chunk in await litellm.acompletion(**request, stream=True)]
        )


async def warm_up_speech(litellm: Any) -> None:
    """Makes a transcription and a speech call that never leave the process, so that no utterance waits for imports."""
    # Reading the certificates takes longer than all the rest.
    await asyncio.to_thread(tls_settings)
    silence = as_wav(bytes(320), 16_000)

    def answer(request: httpx.Request) -> httpx.Response:
        if request.url.path.endswith("speech"):
            return httpx.Response(200, content=silence)
        return httpx.Response(200, json={"text": "hi"})

    async with httpx.AsyncClient(transport=httpx.MockTransport(answer), trust_env=False) as http:
        client = speech_client(http, "http://warm-up.invalid", "none", {})
        request = {"model": "openai/none", "api_key": "none", "client": client}
        await litellm.atranscription(**request, file=("speech.wav", silence, "audio/wav"))
        await litellm.aspeech(**request, input="hi", voice="none")
    await asyncio.to_thread(as_pcm, silence, "audio/wav", 24_000, 1)
