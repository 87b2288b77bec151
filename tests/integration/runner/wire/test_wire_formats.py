import json
import math

import pytest

from tests.fakes.anthropic import CACHE_WRITE_TOKENS
from tests.fakes.wire import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, Say
from tests.support.wires import BOTH_WAYS, MAIN_FORMATS, PROVIDERS, wires_to


@BOTH_WAYS
@pytest.mark.parametrize("name", PROVIDERS)
async def test_parallel_calls_run_and_reasoning_goes_back_unseen(wires, name, live):
    wires.use(name)
    paths = [f"{wires.session}-{each}.txt" for each in "ab"]
    calls = [("write", {"path": path, "content": f"你好 {path}"}) for path in paths]
    wires[name].play(Say("Writing.", calls, "first musing"), Say("Both 写好了.", thought="second musing"))

    reply = await wires.say(live=live)
    await wires.say("and again", live=live)

    assert reply.text.removeprefix("Writing.\n\n") == "Both 写好了."
    assert wires.drafts == (["Writing.", "Both 写好了.", "ok"] if live else [])
    assert [(wires.clawbus.workspace / path).read_text() for path in paths] == [f"你好 {p}" for p in paths]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS)
    assert reply.usage.cache_read_tokens == (0 if name == "ollama" else 2 * CACHED_TOKENS)
    assert reply.usage.cache_write_tokens == (2 * CACHE_WRITE_TOKENS if name == "anthropic" else 0)
    _, _, last = wires[name].requests
    assert bool(wires[name].is_streamed(last)) == live
    assert [each for each in wires[name].signed if each not in last] == []
    assert name in ("openai", "mistral") or "first musing" in last


@BOTH_WAYS
async def test_reasoning_between_tags_is_not_shown(wires, live):
    wires.use("kimi")
    wires["kimi"].play(
        Say("<think>a secret\nplan</think>\n\nWrite `<think>` so.<think>more</think>", piece=3)
    )

    reply = await wires.say(live=live)

    assert reply.text == "Write `<think>` so."
    assert wires.drafts == ([reply.text] if live else [])


@BOTH_WAYS
async def test_an_answer_that_never_leaves_its_reasoning_shows_none_of_it(wires, live):
    wires.use("kimi")
    wires["kimi"].play("<think>a secret plan")

    reply = await wires.say(live=live)

    assert "secret" not in reply.text + "".join(wires.drafts)


@pytest.mark.parametrize("name", MAIN_FORMATS)
async def test_an_answer_may_repeat_one_chunk_many_times(wires, name):
    wires.use(name)
    wires[name].play(Say("| 0 " * 120, piece=4))

    assert (await wires.say(live=True)).text.strip() == ("| 0 " * 120).strip()


async def test_a_switch_of_model_and_back_keeps_each_ones_signatures_to_itself(wires):
    names = [*MAIN_FORMATS, "kimi", "openrouter", "responses"]
    for name in names:
        wires.use(name)
        wires[name].play(Say(calls=[("read", {"path": "AGENTS.md"})], thought=f"{name} muses"), "done")
        assert (await wires.say()).text == "done"

    for name in names:
        wires.use(name)
        assert (await wires.say()).text == "ok"
        last = wires[name].requests[-1]
        assert all(signature in last for signature in wires[name].signed)
        for other in set(names) - {name}:
            assert f"sig{other}0" not in last and f"{other} muses" not in last


async def test_signed_reasoning_outlives_a_restart(clawbus):
    async with wires_to(clawbus) as wires:
        await clawbus.start()
        names = ("anthropic", "gemini", "deepseek")
        for name in names:
            wires.use(name)
            wires[name].play(Say(calls=[("read", {"path": "AGENTS.md"})], thought=f"{name} muses"))
            await wires.say(live=True)
        await clawbus.kill()
        await clawbus.start()

        for name in names:
            wires.use(name)
            assert (await wires.say()).text == "ok"
            assert all(each in wires[name].requests[-1] for each in (*wires[name].signed, f"{name} muses"))


@pytest.mark.parametrize("name", ["anthropic", "openrouter"])
async def test_claude_gets_cache_marks_that_move_with_the_end(wires, name):
    wires.use(name)
    wires[name].play("one", Say(calls=[("read", {"path": "AGENTS.md"})] * 2))
    await wires.say()
    await wires.say()

    def marked(value):
        return "cache_control" in json.dumps(value)

    for request in wires[name].requests:
        body = request.body
        assert marked(body.get("system") or body["messages"][0]) and marked(body["tools"][-1])
        assert marked(body["messages"][-1]["content"][-1])
    assert json.dumps(body).count("cache_control") == 4
    assert not marked(body["messages"][name == "openrouter"])


async def test_the_recorded_prompt_is_what_an_openai_style_provider_got_even_after_claude(wires):
    for name in ("anthropic", "openai"):
        wires.use(name)
        wires[name].play(Say("Looking.", [("read", {"path": "AGENTS.md"})]))
        await wires.say()

    recorded = (await wires.clawbus.run("prompt", f"agent:main:{wires.session}", "--json")).json()

    sent = wires["openai"].requests[-1].body
    assert (recorded["messages"], recorded["tools"]) == (sent["messages"], sent["tools"])


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


READ = ("read", {"path": "AGENTS.md"})
ODD_ANSWERS = {
    "nothing": Say(),
    "blank text": Say(" \n", [READ]),
    "half an emoji": Say("half \ud83d", [("read", {"path": "\ud83d"})], thought=""),
    "not a number": Say(calls=[("read", {"path": math.nan}), ("read", {"path": math.inf})]),
    "repeated ids": Say(calls=[READ, READ], ids=["same", "same"]),
    "missing ids": Say(calls=[READ, READ], ids=["", None]),
    "odd ids": Say(calls=[READ, READ], ids=["x" * 5000, "工具 1"]),
    "odd names": Say(calls=[("n" * 5000, {}), ("读 文件", {}), ("", {})]),
    "deep arguments": Say(calls=[("read", nested(200))]),
    "not an object": Say(calls=[("read", [1]), ("read", '{"path": ')]),
}


@BOTH_WAYS
@pytest.mark.parametrize("name", MAIN_FORMATS)
async def test_whatever_a_model_returns_the_session_stays_usable(wires, name, live):
    wires.use(name)
    for label, answer in ODD_ANSWERS.items():
        wires[name].play(answer)
        await wires.say(label, live=live)
    # litellm cannot read a Gemini chunk whose call holds half an emoji, so that step is asked for again.
    failures = await wires.events("model.failed")
    assert len(failures) <= (name == "gemini" and live), failures

    for other in MAIN_FORMATS:
        wires.use(other)
        assert (await wires.say()).text == "ok"


async def test_an_emoji_split_between_chunks_is_whole_in_the_answer(wires):
    wires.use("openai")
    wires["openai"].play(Say("a\ud83d\ude00b", piece=2))

    assert (await wires.say(live=True)).text == "a😀b"


@BOTH_WAYS
@pytest.mark.parametrize("ids", [["", None], ["same", "same"]])
async def test_calls_with_missing_or_repeated_ids_all_run(wires, ids, live):
    wires.use("openai")
    paths = [f"{wires.session}-{each}.txt" for each in "ab"]
    wires["openai"].play(Say(calls=[("write", {"path": path, "content": "x"}) for path in paths], ids=ids))

    await wires.say(live=live)

    assert all((wires.clawbus.workspace / path).exists() for path in paths)
