"""Whole turns with a model that misbehaves as real ones do, through a script's door, a stream and a chat."""

import itertools
import json
import random
import re

import pytest

from tests.fakes.provider import Failure, Reply
from tests.support.harness import until
from tests.support.ledger import charged

TURNS = 25
USD_A_TOKEN = 1e-6
NEVER_SHOWN = re.compile(r"NO_REPLY|HEARTBEAT_OK|</?(?:tool_call|function|parameter|think|invoke)|musing")
NAMES = ["read", "read", "functions.read", "Read", " read ", "no such tool", "", "读取", "x" * 200]
ARGUMENTS = [
    '{"path": "AGENTS.md"}',
    '{"file_path": "AGENTS.md", "limit": "2",}',
    '```json\n{"path": "AGENTS.md"}\n```',
    json.dumps('{"path": "AGENTS.md"}'),
    '{"path": "AGEN',
    '{"path": NaN}',
    '{"path": "\\ud83d"}',
    "[1, 2]",
    "null",
    "",
]
WRITTEN_CALLS = [
    "<tool_call><function=read><parameter=path>AGENTS.md</parameter></function></tool_call>",
    '<tool_call>\n{"name": "read", "arguments": {"path": "AGENTS.md"}}\n</tool_call>',
    "<tool_call><function=read><parameter=path>AGE",
]
SILENCES = ["NO_REPLY", "NO_REPLY.", "**NO_REPLY**", "NO_REPLY。", "HEARTBEAT_OK"]


class MisbehavingModel:
    def __init__(self, chance):
        self.chance = chance
        self.numbers = itertools.count()
        self.meant = []
        """Words for the person, of the steps that arrived whole."""
        self.tokens = 0
        self.kinds = set()

    def __call__(self, request):
        chance, word = self.chance, f"fact{next(self.numbers)}x"
        text = chance.choice([f"It is {word}.", f"答案是 {word}。", f"# Plan\n\n- {word}\n- {'more ' * 300}"])
        calls = [(chance.choice(NAMES), chance.choice(ARGUMENTS)) for _ in range(chance.choice([1, 1, 3]))]
        whole = {
            "answer": Reply(text),
            "answer after reasoning": Reply(f"<think>musing</think>{text}"),
            "answer and marker": Reply(f"{text}\n\n{chance.choice(SILENCES)}"),
            "answer cut short": Reply(text, finish_reason="length"),
            "text and calls": Reply(text, calls, finish_reason=chance.choice([None, "stop"])),
            "text and written call": Reply(f"{text}\n{chance.choice(WRITTEN_CALLS)}"),
        }
        other = {
            "calls": Reply(chance.choice(["", "Let me check.", "NO_REPLY"]), calls),
            "written call": Reply(chance.choice(WRITTEN_CALLS)),
            "silence": Reply(chance.choice(SILENCES)),
            "blank": Reply(chance.choice(["", " \n"])),
            "reasoning": Reply(extra={"reasoning_content": "musing"}),
            "open reasoning": Reply("<think>musing", finish_reason="length"),
            "cut stream": Reply("Half an answer, which breaks off " * 3, cut=True),
            "outage": Failure(503),
        }
        kind, reply = chance.choice([*whole.items(), *other.items()])
        self.kinds.add(kind)
        self.meant += [word] * (kind in whole)
        if isinstance(reply, Reply):
            read, written = len(json.dumps(request.messages).split()), len(reply.text.split())
            reply.usage = chance.choice([(read, written), (0, 0), (read, 0), (-1, -1)])
            self.tokens += read + (0 if reply.cut else written)
        return reply


async def by_script(channel, text):
    body = (await channel.clawbus.post(text, user=channel.account)).json()
    return body["error"]["message"] if body.get("error") else body["output"][0]["content"][0]["text"]


async def by_stream(channel, text):
    response = await channel.clawbus.post(text, user=channel.account, stream=True)
    assert response.text.endswith("data: [DONE]\n\n")
    events = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]
    return "".join(event.get("delta", "") for event in events)


async def by_chat(channel, text):
    before = len(await channel.records("out", 42))
    channel.bot.say(42, text)
    await channel.answered(42)
    return "\n".join(record.event.text for record in (await channel.records("out", 42))[before:])


@pytest.mark.parametrize("door", [by_script, by_stream, by_chat])
async def test_every_turn_ends_with_all_that_was_meant_for_the_person_and_is_paid_for(channel, door):
    model, gateway = MisbehavingModel(random.Random(door.__name__)), channel.clawbus
    names = [f"{door.__name__}{number}" for number in range(3)]
    cost = {"input": USD_A_TOKEN * 1e6, "output": USD_A_TOKEN * 1e6}
    primary, *fallbacks = refs = [f"fake/{name}" for name in names]
    channel.configure(
        config={
            "models": {"providers": {"fake": {"models": [{"id": name, "cost": cost} for name in names]}}},
            "agents": {"defaults": {"model": {"primary": primary, "fallbacks": fallbacks}}},
        }
    )
    # The fake refuses an invalid request, and the fixture fails a test in which it has.
    gateway.provider.script = model
    for number in range(TURNS):
        model.meant.clear()
        shown = await door(channel, f"question {number}")
        assert re.findall(r"fact\d+x", shown) == model.meant, shown
        assert not NEVER_SHOWN.search(shown), shown
    assert len(model.kinds) >= 12

    async def is_covered():
        return sum([await charged(gateway, ref) for ref in refs]) >= model.tokens * USD_A_TOKEN

    await until(is_covered, timeout=30)
