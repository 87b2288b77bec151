"""The fakes refuse what their providers would, so each turn that is answered was a valid request."""

import base64
import io

import pytest
from PIL import Image

from tests.fakes.provider import Failure
from tests.fakes.wire import Say
from tests.support.wires import BOTH_WAYS, PROVIDERS

LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh")
ON, OFF = {"type": "enabled"}, {"type": "disabled"}
SENT = {
    "openai/gpt-5": (["reasoning_effort"], ["minimal", "minimal", "low", "medium", "high", "high"]),
    "responses/gpt-5": (["reasoning", "effort"], ["minimal", "minimal", "low", "medium", "high", "high"]),
    "anthropic/claude-sonnet-4-5": (["thinking", "budget_tokens"], [None, 1024, 2048, 8192, 12288, 12288]),
    "anthropic/claude-sonnet-5": (
        ["output_config", "effort"],
        [None, "low", "low", "medium", "high", "xhigh"],
    ),
    "gemini/gemini-3-flash-preview": (
        ["generationConfig", "thinkingConfig", "thinkingLevel"],
        ["minimal", "minimal", "low", "medium", "high", "high"],
    ),
    "gemini/gemini-2.5-pro": (
        ["generationConfig", "thinkingConfig", "thinkingBudget"],
        [128, 1024, 2048, 8192, 12288, 12288],
    ),
    "deepseek/deepseek-flash": (["thinking"], [OFF] + [ON] * 5),
    "kimi/kimi-k2.6": (["thinking"], [OFF] + [ON] * 5),
    "openrouter/anthropic/claude-sonnet-4.5": (
        ["reasoning", "effort"],
        [None, "low", "low", "medium", "high", "high"],
    ),
    "kimi/kimi-k3": (["reasoning_effort"], ["low", "low", "low", "high", "high", "max"]),
    "kimi/kimi-k2.7-code": (["thinking"], [None] * 6),
    "dashscope/qwen3.7-plus": (["enable_thinking"], [False] + [True] * 5),
    "dashscope/deepseek-v4-pro": (["enable_thinking"], [False] + [True] * 5),
    "anthropic/claude-sonnet-5-5": (
        ["output_config", "effort"],
        [None, "low", "low", "medium", "high", "xhigh"],
    ),
    "ollama/qwen3": (["think"], [False] + [True] * 5),
    "ollama/qwen3.5:9b": (["think"], [False] + [True] * 5),
    "ollama/gpt-oss:20b": (["think"], ["low", "low", "low", "medium", "high", "high"]),
    "ollama/llama3.2": (["think"], [False] + [None] * 5),
    "openai/gpt-4o": (["reasoning_effort"], [None] * 6),
}


@pytest.mark.parametrize("ref", SENT)
async def test_each_level_is_said_in_the_providers_terms(wires, ref):
    keys, expected = SENT[ref]
    sent = []
    for level in LEVELS:
        wires.use(ref, thinkingDefault=level)
        assert (await wires.say()).text == "ok"
        value = wires[ref.partition("/")[0]].requests[-1].body
        for key in keys:
            value = (value or {}).get(key)
        sent.append(value)
    assert sent == expected


async def test_a_qwen_that_no_catalogue_lists_gets_its_switch_on_a_server_of_ones_own(gateway, user):
    gateway.configure(agents={"defaults": {"model": "fake/Qwen/Qwen3-8B-AWQ", "thinkingDefault": "off"}})

    await gateway.ask("hello", user=user)

    assert gateway.provider.requests[-1].body["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize(("max_tokens", "budget"), [(2000, 1500), (1000, None)])
async def test_claudes_budget_fits_a_short_answer_and_overrules_the_temperature(wires, max_tokens, budget):
    ref = "anthropic/claude-sonnet-4-5"
    short = {"anthropic": {"models": [{"id": "claude-sonnet-4-5", "maxTokens": max_tokens}]}}
    wires.use(ref, providers=short, thinkingDefault="high", params={ref: {"params": {"temperature": 0.2}}})

    assert (await wires.say()).text == "ok"
    (request,) = wires["anthropic"].requests
    assert request.body.get("thinking", {}).get("budget_tokens") == budget
    assert request.body.get("temperature") == (None if budget else 0.2)


@pytest.mark.parametrize("level", [None, "high"])
@pytest.mark.parametrize("name", ["anthropic", "gemini", "deepseek", "kimi", "openrouter"])
async def test_a_thinking_model_takes_over_anothers_tool_loop(wires, name, level):
    primary, providers = wires.fresh("openai")
    wires.use(name)
    wires[name].play(Say("Earlier.", thought="musing"))
    await wires.say()
    wires.use(primary, name, providers=providers, thinkingDefault=level)
    read = ("read", {"path": "AGENTS.md"})
    wires["openai"].play(Say(calls=[read, read]), *[Failure(500)] * 3)
    wires[name].play(Say(calls=[read]), "taken over")

    assert (await wires.say()).text == "taken over"
    assert (await wires.say()).text == "ok"
    if name == "anthropic" and level:
        assert ["thinking" in each.body for each in wires[name].requests[1:]] == [False, False, True]


async def test_claude_keeps_thinking_through_later_steps_that_show_none(wires):
    wires.use("anthropic", thinkingDefault="low")
    read = ("read", {"path": "AGENTS.md"})
    wires["anthropic"].play(Say(calls=[read], thought="musing"), Say(calls=[read]))

    await wires.say()

    assert ["thinking" in each.body for each in wires["anthropic"].requests] == [True] * 3


@BOTH_WAYS
@pytest.mark.parametrize("name", PROVIDERS)
async def test_a_picture_reaches_the_model(wires, name, live):
    wires.use(name)
    picture = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(picture, "PNG")
    (wires.clawbus.workspace / "red.png").write_bytes(picture.getvalue())
    wires[name].play(Say(calls=[("read", {"path": "red.png"}), ("read", {"path": "AGENTS.md"})]))

    assert (await wires.say(live=live)).text == "ok"
    assert base64.b64encode(picture.getvalue()).decode() in wires[name].requests[-1]
