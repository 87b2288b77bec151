import json
import socket
from contextlib import ExitStack, contextmanager

import pytest

from tests.fakes.provider import Failure
from tests.fakes.wire import Say
from tests.support.harness import free_port, until
from tests.support.wires import BOTH_WAYS, MAIN_FORMATS, PROVIDERS

HTML = "<html><body><h1>502 Bad Gateway</h1></body></html>"


def error(status, message, headers=None, **more):
    return Failure(status, json.dumps({"error": {"message": message, **more}}), headers or {})


def with_spare(wires, name, **settings):
    primary, providers = wires.fresh(name, **settings)
    wires.use(primary, "fake/spare", providers=providers)
    return primary


@BOTH_WAYS
@pytest.mark.parametrize("name", MAIN_FORMATS)
@pytest.mark.parametrize("failure", [error(429, "Slow down"), Failure(502, HTML)], ids=["429", "502"])
async def test_the_fallback_goes_on_from_a_finished_tool_after_one_try(wires, name, failure, live):
    with_spare(wires, name)
    counter = wires.clawbus.workspace / f"{wires.session}.txt"
    counter.write_text("x")
    edit = ("edit", {"path": counter.name, "oldText": "x", "newText": "x+"})
    wires[name].play(Say(calls=[edit], thought="musing"), failure)

    reply = await wires.say(live=live)

    assert (reply.model, reply.failure, counter.read_text()) == ("fake/spare", None, "x+")
    assert len(wires[name].requests) == 2
    assert [each.fault for each in await wires.events("model.failed")] == ["transient"]


@pytest.mark.parametrize("name", PROVIDERS)
async def test_an_answer_that_breaks_off_is_never_taken_for_a_whole_one(wires, name):
    path = wires.clawbus.workspace / f"{wires.session}.txt"
    faults = [(False, "closed"), (False, "dropped"), (True, "closed"), (True, "dropped")]
    for live, fault in faults + [(True, "error")] * bool(wires[name].stream_error):
        for calls in ([], [("write", {"path": path.name, "content": "x"})]):
            with_spare(wires, name)
            wires[name].play(Say("The first half of it", calls, "musing", fault=fault))

            reply = await wires.say(live=live)

            assert (reply.model, path.exists()) == ("fake/spare", False), (live, fault, calls)
    failures = await wires.events("model.failed")
    assert len(failures) == len(wires[name].requests)
    assert [each.reason for each in failures if each.fault != "transient" or "musing" in each.reason] == []


@BOTH_WAYS
@pytest.mark.parametrize("name", ["openai", "anthropic", "gemini"])
async def test_an_answer_that_stalls_is_ended_despite_keep_alive_lines(wires, name, live):
    with_spare(wires, name, timeoutSeconds=0.5)
    wires[name].play(Say("The first half of it", fault="stalled"))

    assert (await wires.say(live=live)).model == "fake/spare"
    (failure,) = await wires.events("model.failed")
    assert "did not answer in time" in failure.reason


@contextmanager
def port_that_never_connects():
    """Once a listener's queue is full, the system lets further callers wait."""
    with ExitStack() as stack:
        address = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0)).getsockname()
        for _ in range(3):
            filler = stack.enter_context(socket.socket())
            filler.setblocking(False)
            filler.connect_ex(address)
        yield address[1]


@pytest.mark.parametrize("name", ["openai", "anthropic", "gemini", "responses", "ollama"])
async def test_a_primary_that_cannot_be_reached_is_not_waited_for(wires, name):
    with port_that_never_connects() as silent:
        for port in (free_port(), silent):
            primary, providers = wires.fresh(name, baseUrl=f"http://127.0.0.1:{port}/v1", timeoutSeconds=30)
            wires.use(primary, "fake/spare", providers=providers, models={"connectTimeoutSeconds": 0.5})

            assert (await wires.say()).model == "fake/spare"
            assert f"cannot connect to 127.0.0.1:{port}" in (await wires.events("model.failed"))[-1].reason


@pytest.mark.parametrize("name", MAIN_FORMATS)
async def test_the_primary_is_passed_over_until_its_cooldown_ends(wires, name):
    with_spare(wires, name)
    wires[name].play(error(429, "Slow down", {"Retry-After": "600"}))
    assert [(await wires.say()).model for _ in range(2)] == ["fake/spare"] * 2
    assert [each.retry_after for each in await wires.events("model.failed")] == [600]

    primary = with_spare(wires, name)
    wires[name].play(error(429, "Slow down", {"Retry-After": "0.1"}))
    assert (await wires.say()).model == "fake/spare"

    async def primary_answers():
        return (await wires.say()).model == primary

    await until(primary_answers, timeout=30)


@pytest.mark.parametrize("name", MAIN_FORMATS)
async def test_a_malformed_request_cools_nothing(wires, name):
    primary = with_spare(wires, name)
    wires[name].play(error(400, "Unknown field api_key in tools[0]"))

    assert [(await wires.say()).model for _ in range(2)] == ["fake/spare", primary]


ERRORS = {
    "overflow": [
        ("openai", 400, "This model's maximum context length is 128000 tokens. However, your messages..."),
        ("openai", 400, "Input tokens exceed the configured limit of 272000 tokens."),
        ("responses", 400, "Your input exceeds the context window of this model."),
        ("anthropic", 400, "prompt is too long: 213462 tokens > 200000 maximum"),
        ("anthropic", 400, "input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000"),
        ("anthropic", 413, "Request exceeds the maximum size"),
        (
            "gemini",
            400,
            "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
        ),
        (
            "deepseek",
            400,
            "This model's maximum context length is 131072 tokens. However, you requested 140000",
        ),
        ("kimi", 400, "Invalid request: Your request exceeded model token limit: 262144"),
        ("openai", 400, "Range of input length should be [1, 129024]"),
        (
            "openai",
            400,
            "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
        ),
        ("openai", 400, "the request exceeds the available context size, try increasing it"),
    ],
    "unusable": [
        ("gemini", 400, "API key not valid. Please pass a valid API key."),
        ("anthropic", 400, "Your credit balance is too low to access the Anthropic API."),
        ("deepseek", 402, "Insufficient Balance"),
        ("openai", 404, "The model does not exist"),
    ],
    "transient": [
        ("openai", 429, "Too many tokens, please wait before trying again."),
        ("anthropic", 529, "Overloaded"),
    ],
}


@BOTH_WAYS
@pytest.mark.parametrize("fault", ERRORS)
async def test_each_providers_wording_is_understood(wires, fault, live):
    for name, status, message in ERRORS[fault]:
        wires.begin_session()
        with_spare(wires, name)
        wires[name].play(error(status, message))
        await wires.say(live=live)

        first = (await wires.events("model.failed"))[0]
        assert first.fault == fault and message[:20] in first.reason, first.reason
