"""Answers as real servers send them: refused, cut up oddly, or with calls in their text."""

import json

import pytest

from tests.fakes.provider import Failure
from tests.fakes.wire import Deltas, Say
from tests.support.wires import BOTH_WAYS


async def test_text_after_mistrals_blocks_is_whole(wires):
    wires.use("mistral")
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "3 + 4"}]}
    blocks = [[thinking], [{"type": "text", "text": "It is "}], "seven."]
    wires["mistral"].play(Deltas([{"content": each} for each in blocks]))

    assert (await wires.say(live=True)).text == "It is seven."
    assert wires.drafts == ["It is seven."]


def whole(number, arguments, **marks):
    return [{**marks, "function": {"name": "write", "arguments": arguments}}]


def halves(number, arguments, first, second, name=None):
    return [
        {**first, "function": {"name": "write", "arguments": arguments[:9]}},
        {**second, "function": {"name": name, "arguments": arguments[9:]}},
    ]


CUTS = {
    "index 0": lambda n, a: whole(n, a, id=f"c{n}", index=0),
    "no index": lambda n, a: whole(n, a, id=f"c{n}"),
    "null index": lambda n, a: whole(n, a, id=n, index=None),
    "neither": whole,
    "an object": lambda n, a: whole(n, json.loads(a), index=n),
    "index 0, in halves": lambda n, a: halves(n, a, {"id": f"c{n}", "index": 0}, {"index": 0}),
    "no index, in halves": lambda n, a: halves(n, a, {"id": f"c{n}"}, {}),
    "one id": lambda n, a: halves(n, a, {"id": "c", "index": 0}, {"id": "c", "index": 0}),
    "an id for each piece": lambda n, a: halves(
        n, a, {"id": f"c{n}", "index": n}, {"id": f"d{n}", "index": n}
    ),
    "an index for each piece": lambda n, a: halves(
        n, a, {"id": f"c{n}", "index": 2 * n}, {"index": 2 * n + 1}
    ),
    "the name again": lambda n, a: halves(n, a, {"id": f"c{n}", "index": n}, {"index": n}, "write"),
    "all of it again": lambda n, a: whole(n, a, id=f"c{n}", index=n) * 2,
}


async def test_three_streamed_calls_run_once_each_however_they_are_marked(wires):
    wires.use("openai")
    for label, cut in CUTS.items():
        wires.begin_session()
        paths = [f"{wires.session}-{number}.txt" for number in range(3)]
        pieces = [
            each
            for n, path in enumerate(paths)
            for each in cut(n, json.dumps({"path": path, "content": path}))
        ]
        wires["openai"].play(Deltas([{"tool_calls": [each]} for each in pieces], "tool_calls"))

        await wires.say(live=True)

        results = [each for each in wires["openai"].requests[-1].body["messages"] if each["role"] == "tool"]
        assert len(results) == 3, label
        assert [(wires.clawbus.workspace / path).read_text() for path in paths] == paths, label


@BOTH_WAYS
async def test_a_call_written_as_text_runs_and_its_markup_is_never_shown(wires, live):
    wires.use("openai")
    path = f"{wires.session}.txt"
    markup = (
        f"<tool_call>\n<function=Write>\n<parameter=path>\n{path}\n</parameter>\n"
        "<parameter=content>\n42\n</parameter>\n</function>\n</tool_call>"
    )
    quoted = f"It was:\n\n```\n{markup}\n```\nSee?"
    wires["openai"].play(Say(f"Saving.\n\n{markup}", piece=3), Say(quoted, piece=3))

    reply = await wires.say(live=live)

    assert (wires.clawbus.workspace / path).read_text() == "42"
    assert reply.text.endswith(quoted) and reply.text.count("<tool_call>") == 1
    assert wires.drafts == (["Saving.", quoted] if live else [])
    assert len(wires["openai"].requests) == 2


@BOTH_WAYS
async def test_a_written_call_that_is_unclear_is_asked_for_again(wires, live):
    wires.use("openai")
    wires["openai"].play('<tool_call>{"name": "write", "arguments": {"path": "a", "content": "the first ha')

    assert (await wires.say(live=live)).text == "ok"
    assert "Make it again as a proper tool call" in wires["openai"].requests[-1]
    assert "tool_call" not in "".join(wires.drafts)


@pytest.mark.parametrize(
    ("name", "ending", "arguments", "live"),
    [
        ("openai", "length", '{"path": "cut.txt", "content": "the first ha', False),
        ("openai", "length", '{"path": "cut.txt", "content": "the first ha', True),
        ("anthropic", "max_tokens", {"path": "cut.txt", "content": "the first ha"}, False),
    ],
)
async def test_a_call_that_was_cut_off_is_never_completed(wires, name, ending, arguments, live):
    wires.use(name)
    wires[name].play(Say(calls=[("write", arguments)], ending=ending))

    await wires.say(live=live)

    assert not (wires.clawbus.workspace / "cut.txt").exists()
    assert "cut off at the output limit" in wires[name].requests[-1]


@BOTH_WAYS
@pytest.mark.parametrize(
    ("name", "ending"),
    [("anthropic", "refusal"), ("gemini", "SAFETY"), ("openai", "content_filter"), ("kimi", "sensitive")],
)
async def test_a_refusal_is_called_one_and_keeps_what_came_before_it(wires, name, ending, live):
    wires.use(name)
    for text in ("", "The first step is"):
        wires[name].play(Say(text, ending=ending))

        reply = await wires.say(live=live)

        assert "refus" in reply.text and text in reply.text
    assert [each.fault for each in await wires.events("model.failed")] == ["refusal"] * 2


async def test_a_refusal_in_a_field_of_its_own_is_called_one(wires):
    message = {"role": "assistant", "content": None, "refusal": "I cannot help with that."}
    plain = {"id": "1", "created": 1, "model": "m", "choices": [{"message": message}]}
    blocked = {
        "promptFeedback": {"blockReason": "PROHIBITED_CONTENT"},
        "usageMetadata": {"promptTokenCount": 9},
    }
    for name, answer, live in [
        ("openai", Failure(200, json.dumps(plain)), False),
        ("openai", Deltas([{"refusal": "I cannot "}, {"refusal": "help with that."}]), True),
        ("gemini", Failure(200, json.dumps(blocked)), False),
        ("gemini", Failure(200, f"data: {json.dumps(blocked)}\n\n"), True),
    ]:
        wires.use(name)
        wires[name].play(answer)

        reply = await wires.say(live=live)

        assert name == "gemini" or "I cannot help with that." in reply.text
    assert [each.fault for each in await wires.events("model.failed")] == ["refusal"] * 4


@BOTH_WAYS
async def test_a_call_that_gemini_withheld_is_asked_for_again(wires, live):
    primary, providers = wires.fresh("gemini")
    wires.use(primary, providers=providers)
    wires["gemini"].play(Say("I will save it.", ending="MALFORMED_FUNCTION_CALL"))

    assert (await wires.say(live=live)).text == "ok"


async def test_reasoning_with_only_a_closing_tag_stays_out_of_the_draft(wires):
    wires.use("dashscope/qwq-32b")
    wires["dashscope"].play("a secret plan\n</think>\n\nYes.")
    await wires.say(live=True)
    wires.use("dashscope/unknown")
    wires["dashscope"].play(*["a secret plan\n</think>\n\nYes."] * 2)
    await wires.say()
    await wires.say(live=True)

    assert wires.drafts == ["Yes.", "Yes."]
