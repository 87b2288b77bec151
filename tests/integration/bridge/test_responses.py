import asyncio

import httpx
import openai
import pytest

from tests.fakes.provider import Failure
from tests.support.harness import TOKEN, free_port

TWO_AGENTS = {"list": [{"id": "main"}, {"id": "coder", "model": "fake/spare"}]}


async def test_the_openai_sdk_gets_an_answer_with_usage(gateway):
    async with openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key=TOKEN) as client:
        response = await client.responses.create(
            model="clawbus/main", input="你好 👋", instructions="Be terse."
        )
    assert response.output_text == "echo: 你好 👋"
    assert (response.usage.input_tokens, response.usage.output_tokens) == (10, 5)
    assert "Be terse." in gateway.provider.requests[0].system


async def test_user_keeps_a_session_and_without_it_each_request_is_new(gateway, user):
    await gateway.ask("one", user=user)
    await gateway.ask("two", user=user)
    await gateway.ask("three")
    await gateway.ask("four")
    assert [request.said for request in gateway.provider.requests] == [
        ["one"],
        ["one", "two"],
        ["three"],
        ["four"],
    ]


async def test_concurrent_requests_in_one_session_each_get_their_own_turn(gateway, user):
    texts = [f"message {number}" for number in range(12)]
    answers = await asyncio.gather(*(gateway.ask(text, user=user) for text in texts))
    assert answers == [f"echo: {text}" for text in texts]
    assert sorted(gateway.provider.requests[-1].said) == sorted(texts)


@pytest.mark.parametrize(
    ("model", "headers", "answered_by"),
    [
        ("clawbus/coder", {}, "spare"),
        ("openclaw/coder", {}, "spare"),
        ("openclaw:coder", {}, "spare"),
        ("agent:Coder", {}, "spare"),
        ("openclaw/default", {}, "main"),
        ("openclaw", {"x-openclaw-agent-id": "coder"}, "spare"),
        ("openclaw", {"x-openclaw-session-key": "agent:coder:notes"}, "spare"),
        ("openclaw", {"x-openclaw-model": "fake/spare"}, "spare"),
    ],
)
async def test_openclaw_spellings_and_headers_choose_the_agent(gateway, model, headers, answered_by):
    gateway.configure(agents=TWO_AGENTS)
    await gateway.ask("hi", model=model, headers=headers)
    assert gateway.provider.requests[0].model == answered_by


async def test_the_session_key_header_wins_over_user(gateway):
    headers = {"x-openclaw-session-key": "笔记.*>".encode()}
    await gateway.ask("one", user="a", headers=headers)
    response = await gateway.post("two", user="b", headers=headers)
    assert gateway.provider.requests[1].said == ["one", "two"]
    assert response.json()["metadata"]["session_key"] == "agent:main:笔记.*>"


async def test_an_idempotency_key_names_one_turn(gateway, user):
    headers = {"Idempotency-Key": user}
    responses = await asyncio.gather(*(gateway.post("pay once", headers=headers) for _ in range(4)))
    responses.append(await gateway.post("pay once", headers=headers))
    assert len({(each.json()["id"], str(each.json()["output"])) for each in responses}) == 1
    assert len(gateway.provider.requests) == 1

    other = await gateway.post("something else", headers=headers)
    assert other.status_code == 409
    assert "Idempotency-Key" in other.json()["error"]["message"]


async def test_a_long_message_and_a_long_answer_pass_whole(gateway, user):
    gateway.configure(
        models={"providers": {"fake": {"models": [{"id": "main", "contextWindow": 2_000_000}]}}}
    )
    text = "".join(f"第{number}行\n" for number in range(110_000))
    assert len(text.encode()) > 2**20
    assert await gateway.ask(text, user=user) == f"echo: {text}"


@pytest.mark.parametrize(
    "authorization", [None, "Bearer wrong", f"Basic {TOKEN}", "Bearer ", "Bearer 错".encode()]
)
@pytest.mark.parametrize("path", ["/v1/responses", "/openapi.json", "/anything"])
async def test_loopback_is_no_substitute_for_the_token(gateway, authorization, path):
    headers = {"X-Forwarded-For": "127.0.0.1"} | (
        {"Authorization": authorization.strip()} if authorization else {}
    )
    async with httpx.AsyncClient(base_url=gateway.url, trust_env=False) as client:
        response = await client.post(path, json={"input": "hi"}, headers=headers)
        assert (await client.get("/healthz")).status_code == 200
    assert (response.status_code, response.json()["error"]["type"]) == (401, "unauthorized")
    assert gateway.provider.requests == []


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"input": "hi"', 400, "Invalid JSON"),
        (b"\xff\xfe", 400, "Invalid JSON"),
        (b"[" * 100_000, 400, "Invalid JSON"),
        (b"[]", 400, "object"),
        (b"{}", 400, "input"),
        (b'{"input": "  "}', 400, "empty"),
        (b'{"input": 5}', 400, "input"),
        (b'{"input": "hi", "model": "clawbus/nobody"}', 400, "no agent 'nobody'. The agents are: main"),
        (b'{"input": "hi", "model": "gpt-4o"}', 400, "clawbus/main"),
        (b'{"input": "hi", "user": "a\\nb"}', 400, "printable"),
        (b'{"input": "hi", "tools": [{"type": "function"}]}', 400, "`tools` is not supported"),
        (b'{"input": "' + b"x" * 1_000_001 + b'"}', 413, "1,000,000 characters"),
        (b" " * (21 * 2**20), 413, "20 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_bad_request_is_told_the_cause(gateway, body, status, cause):
    response = await gateway.http.post("/v1/responses", content=body)
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]
    assert gateway.provider.requests == []


async def test_a_body_of_unstated_length_is_limited_too(gateway):
    async def chunks():
        for _ in range(22):
            yield b" " * 2**20

    assert (await gateway.http.post("/v1/responses", content=chunks())).status_code == 413


async def test_a_model_header_that_names_no_model_is_refused(gateway):
    response = await gateway.post("hi", headers={"x-openclaw-model": "gpt"})
    assert (response.status_code, "provider/id" in response.text) == (400, True)


async def test_reserved_sessions_cannot_be_written_to(gateway):
    response = await gateway.post("hi", headers={"x-openclaw-session-key": "agent:main:subagent:1"})
    assert response.status_code == 400
    assert "reserved" in response.text


async def test_an_unreachable_provider_is_named_and_the_message_is_kept(gateway, user):
    port = free_port()
    gateway.configure(models={"providers": {"fake": {"baseUrl": f"http://127.0.0.1:{port}/v1"}}})
    response = await gateway.post("remember 42", user=user)
    assert response.status_code == 502
    assert f"fake/main: cannot connect to 127.0.0.1:{port}" in response.json()["error"]["message"]

    gateway.configure()
    await gateway.ask("again", user=user)
    assert gateway.provider.requests[0].said == ["remember 42", "again"]


async def test_a_wrong_provider_key_is_named_and_not_retried(gateway):
    gateway.provider.play(Failure(401))
    response = await gateway.post("hi")
    assert "models.providers.fake.apiKey" in response.json()["error"]["message"]
    assert len(gateway.provider.requests) == 1
