"""A session goes on when its provider no longer takes the reasoning that it signed."""

import pytest

from tests.fakes.wire import Say
from tests.support.wires import BOTH_WAYS

SONNET = "anthropic/claude-sonnet-5-5"
READ = ("read", {"path": "AGENTS.md"})


async def talk_while_memory_changes(wires, live):
    for number in range(3):
        (wires.clawbus.workspace / "MEMORY.md").write_text(f"Fact {number} of {wires.session}")
        wires["anthropic"].play(Say(calls=[READ], thought=f"plan {number}"), Say("Done.", thought="musing"))
        assert (await wires.say(live=live)).text == "Done."
        assert f"Fact {number}" in wires["anthropic"].requests[-1]
    assert await wires.events("model.failed") == []


@BOTH_WAYS
@pytest.mark.parametrize("level", [None, "high"])
async def test_claude_goes_on_after_memory_changes_with_no_request_refused(wires, level, live):
    wires.use(SONNET, thinkingDefault=level)

    await talk_while_memory_changes(wires, live)

    assert wires["anthropic"].objections == []


@BOTH_WAYS
@pytest.mark.parametrize(("level", "passes_betas_on"), [("off", True), (None, False)], ids=["off", "proxy"])
async def test_where_claude_cannot_drop_stale_blocks_only_those_are_left_out(
    wires, level, passes_betas_on, live
):
    wires.use(SONNET, thinkingDefault=level)
    wires["anthropic"].passes_betas_on = passes_betas_on

    await talk_while_memory_changes(wires, live)

    last = wires["anthropic"].requests[-1]
    assert "plan 2" in last and "plan 1" not in last
    # One for each change, and one to learn of the proxy.
    assert len(wires["anthropic"].objections) == 2 + (not passes_betas_on)


@BOTH_WAYS
async def test_gemini_goes_on_when_its_signatures_have_expired(wires, live):
    wires.use("gemini")
    wires["gemini"].play(Say(calls=[READ], thought="plan"), Say("Done.", thought="musing"))
    await wires.say(live=live)
    wires["gemini"].expired = list(wires["gemini"].signed)

    assert [(await wires.say(live=live)).text for _ in range(2)] == ["ok", "ok"]
    assert wires["gemini"].objections


async def test_a_model_that_thinks_only_in_a_stream_is_asked_in_one(wires):
    wires.use("dashscope/qwen3-32b", thinkingDefault="high")

    assert [(await wires.say()).text for _ in range(2)] == ["ok", "ok"]
    assert [each.body["enable_thinking"] for each in wires["dashscope"].requests] == [True] * 3


async def test_a_call_that_litellm_moves_to_the_responses_route_is_not_stored_either(wires):
    responses = wires["responses"]
    openai = {"baseUrl": responses.url, "apiKey": responses.key}
    wires.use("openai/gpt-5.4-mini", providers={"openai": openai}, thinkingDefault="low")
    responses.play(Say(calls=[READ], thought="plan"))

    assert (await wires.say()).text == "ok"
    assert [each.body["store"] for each in responses.requests] == [False, False]
    (signature,) = responses.signed
    assert signature in responses.requests[-1]
