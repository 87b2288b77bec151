"""Every use of litellm that goes beyond its documented interface, each with its reason.

`pyproject.toml` bounds litellm's version for this module's sake, and `test_litellm_internals.py` or
`test_footprint.py` fails when a release changes what it relies on. Call these only after `import_litellm`.
"""

from collections.abc import Mapping
from typing import Any

import aiohttp
import httpx


class _LazyTokenizer:
    def __getattr__(self, name: str) -> Any:
        from litellm.litellm_core_utils.default_encoding import encoding

        return getattr(encoding, name)


def load_tokenizer_lazily(litellm: Any) -> None:
    """Replaces litellm's tokenizer by a proxy that loads it on first use.

    litellm hands it to every call, though few routes use it, and it takes a tenth of an idle gateway's memory.
    """
    litellm.main.encoding = _LazyTokenizer()


def client_for(http: httpx.AsyncClient) -> Any:
    """Wraps an HTTP client in the type that litellm's `client` argument takes."""
    from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

    return AsyncHTTPHandler(client=http)


def transport_for(session: aiohttp.ClientSession) -> httpx.AsyncBaseTransport:
    """Returns litellm's own transport, with its TLS settings, over a session whose proxy we have chosen."""
    from litellm.llms.custom_httpx.aiohttp_transport import LiteLLMAiohttpTransport

    transport: httpx.AsyncBaseTransport = LiteLLMAiohttpTransport(session, ssl_verify=tls_settings())
    return transport


def tls_settings() -> Any:
    """Returns litellm's TLS context, which follows `SSL_CERT_FILE` and `SSL_VERIFY`. The first call is slow."""
    from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

    return get_ssl_configuration()


def set_responses_client(litellm: Any, client: Any) -> None:
    """Makes the Responses route use `client`. Call it before each request, since the entry expires.

    That route drops its `client` argument and takes this entry of a cache. With a client of its own, it would
    pass by our choice of proxy, our limit on connecting and our reading of errors.
    """
    litellm.in_memory_llm_clients_cache.set_cache("async_httpx_clientssl_verify_Noneopenai", client)


def takes_responses_route(request: Mapping[str, Any]) -> bool:
    """Says whether litellm will send a chat request to OpenAI's Responses API.

    It does so unasked for some models, and OpenAI then stores the conversation unless it is told not to.
    """
    from litellm.responses.bridge_check import responses_api_bridge_check

    route, _, model = request["model"].partition("/")
    given = {name: request.get(name) for name in ("tools", "reasoning_effort", "api_base")}
    return bool(responses_api_bridge_check(model, route, **given)[0].get("mode") == "responses")


def has_ended(stream: Any) -> bool:
    """Says whether the provider finished a stream.

    litellm 1.108, which Python 3.15 gets, makes up a normal ending for one that was cut. 1.115 raises an error.
    """
    return bool(stream.received_finish_reason or stream.intermittent_finish_reason)


def raw_chunks(stream: Any) -> list[Any]:
    """Returns the chunks that a stream has kept. Only these have the usage as the provider sent it."""
    return list(stream.chunks)
