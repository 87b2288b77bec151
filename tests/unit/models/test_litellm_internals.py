"""Each test fails when a release of litellm changes something that `adapter.internals` relies on."""

import json
import ssl

import aiohttp
import httpx
import pytest

from clawbus_runner.models.adapter import internals as internals
from clawbus_runner.models.adapter.setup import import_litellm
from tests.fakes.web import Site

ENVELOPE = {"id": "1", "created": 1, "model": "m"}
TOOL = {"type": "function", "function": {"name": "read", "parameters": {"type": "object", "properties": {}}}}


@pytest.fixture(scope="module")
def litellm():
    return import_litellm()


@pytest.fixture
async def site():
    """Gets only the requests that pass by the client which litellm was given."""
    async with Site().running() as site:
        yield site


def request_to(site, model, answer, **more):
    client = internals.client_for(httpx.AsyncClient(transport=httpx.MockTransport(answer)))
    messages = [{"role": "user", "content": "hi"}]
    options = {"api_base": site.url, "api_key": "none", "max_retries": 0, "drop_params": True}
    return {"model": model, "messages": messages, "client": client, **options, **more}


@pytest.mark.parametrize(
    ("model", "more", "path"),
    [
        ("openai/gpt-4o", {}, "/chat/completions"),
        ("openai/responses/gpt-5", {}, "/responses"),
        ("openai/gpt-5.4-mini", {"tools": [TOOL], "reasoning_effort": "low"}, "/responses"),
    ],
)
async def test_each_route_is_foreseen_and_takes_our_client(litellm, site, model, more, path):
    paths = []

    def refuse(request):
        paths.append(request.url.path)
        return httpx.Response(400, json={"error": {"message": "no"}})

    request = request_to(site, model, refuse, **more)
    internals.set_responses_client(litellm, request["client"])
    with pytest.raises(litellm.BadRequestError):
        await litellm.acompletion(**request)

    assert (paths, site.requests) == ([path], [])
    assert internals.takes_responses_route(request) == (path == "/responses")


async def streamed(litellm, site, model, events):
    body = "".join(f"data: {json.dumps(each)}\n\n" for each in events)
    request = request_to(site, model, lambda _: httpx.Response(200, text=body))
    stream = await litellm.acompletion(**request, stream=True, stream_options={"include_usage": True})
    async for _ in stream:
        pass
    return stream


@pytest.mark.parametrize("is_whole", [True, False])
async def test_only_a_whole_stream_has_ended(litellm, site, is_whole):
    choice = {"index": 0, "delta": {"content": "hi"}, "finish_reason": "stop" if is_whole else None}
    event = ENVELOPE | {"choices": [choice]}

    try:
        has_ended = internals.has_ended(await streamed(litellm, site, "openai/m", [event]))
    except litellm.exceptions.MidStreamFallbackError:
        has_ended = False

    assert has_ended == is_whole


async def test_a_stream_keeps_the_providers_usage(litellm, site):
    choice = {"index": 0, "delta": {"content": "hi"}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 3, "completion_tokens": 1, "total_tokens": 99}
    events = [ENVELOPE | {"choices": [choice]}, ENVELOPE | {"choices": [], "usage": usage}]

    stream = await streamed(litellm, site, "openai/m", events)

    assert 99 in [
        each.usage.total_tokens for each in internals.raw_chunks(stream) if getattr(each, "usage", None)
    ]


async def test_litellms_transport_sends_through_our_session_and_verifies_certificates(litellm, site):
    session = aiohttp.ClientSession(headers={"X-Session": "ours"})
    async with session, httpx.AsyncClient(transport=internals.transport_for(session)) as http:
        assert (await http.get(site.serve("/", "hello"))).text == "hello"

    assert site.requests[0].headers["X-Session"] == "ours"
    assert internals.tls_settings().verify_mode == ssl.CERT_REQUIRED
