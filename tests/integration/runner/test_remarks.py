"""What a model writes beside a tool call, and what it leaves unsaid."""

import json

import pytest

from clawbus_runner.core.delegation.messages import file_list
from tests.fakes.provider import Failure, Reply
from tests.support.harness import until
from tests.support.openai_client import client_of

PLAN = "Day 1: West Lake.\nDay 2: Lingyin Temple."
SPARE = {"agents": {"defaults": {"model": {"primary": "fake/main", "fallbacks": ["fake/spare"]}}}}


def saving(text):
    return Reply(text, calls=[("write", {"path": "plan.md", "content": "x"})])


def looking(text):
    return Reply(text, calls=[("read", {"path": "AGENTS.md"})])


async def streamed(gateway, text, **options):
    stream = await client_of(gateway).chat.completions.create(
        model="clawbus", messages=[{"role": "user", "content": text}], stream=True, **options
    )
    return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])


async def posted(channel, chat, text):
    """All that is sent to the chat for a message, with or without a sound."""
    before = len(await channel.records("out", chat))
    mention = f"@{channel.bot.username} " if chat < 0 else ""
    channel.bot.say(chat, mention + text, sender=42)
    await channel.answered(chat)
    return [
        record.event.text for record in (await channel.records("out", chat))[before:] if record.event.text
    ]


async def test_text_beside_a_call_is_a_part_of_the_one_answer(gateway, user):
    gateway.provider.script = lambda request: "Saved." if request.results else saving(PLAN)
    whole = f"{PLAN}\n\nSaved."
    assert await gateway.ask("plan a trip", user=user) == whole
    assert await streamed(gateway, "plan a trip") == whole
    assert (await gateway.run("chat", "-m", "plan a trip", "--session", "remarks")).out == f"{whole}\n"


async def test_narration_is_shown_as_it_comes_and_stays_out_of_a_scripts_answer(gateway):
    gateway.provider.script = lambda request: "42" if request.results else looking("Let me check.")
    assert await gateway.ask("how many?") == "42"
    assert await streamed(gateway, "how many?") == "Let me check.\n\n42"
    result = await gateway.run("chat", "-m", "how many?", "--session", "narration")
    assert result.out == "42\n" and "Let me check." in result.err


async def test_a_chat_gets_it_before_the_tool_runs(channel):
    channel.provider.play(looking("I'll check the notes."), saving(PLAN), "Saved.")
    assert await posted(channel, 42, "plan a trip") == ["I'll check the notes.", PLAN, "Saved."]
    assert await channel.bot.texts(42, 2) == [PLAN, "Saved."]
    assert "I'll check the notes." in [soundless.text for soundless in channel.bot.statuses(42)]


async def test_a_chat_gets_it_once_however_the_model_repeats_it(channel):
    for arguments in ({"text": PLAN, "target": "42"}, {"message": PLAN, "media": "missing.png"}):
        channel.provider.play(Reply(PLAN, calls=[("message", arguments)]), f"{PLAN}\n\nSent.")
        assert await posted(channel, 42, "plan a trip") == [PLAN, "Sent."]


async def test_a_message_to_someone_else_is_no_answer(channel):
    channel.bot.meet(43)
    channel.provider.play(Reply(calls=[("message", {"message": "Hello", "target": "43"})]), "", "Sent.")
    assert await posted(channel, 42, "greet them") == ["Sent."]


@pytest.mark.parametrize("last", ["NO_REPLY", "", PLAN])
async def test_nothing_follows_an_answer_that_was_given_beside_a_call(channel, last):
    channel.provider.play(saving(PLAN), last)
    assert await posted(channel, 42, "plan a trip") == [PLAN]
    channel.provider.play(saving(PLAN), last)
    assert await channel.clawbus.ask("plan a trip") == PLAN
    channel.provider.play(Reply(PLAN, calls=[("message", {"message": PLAN})]), last)
    assert await posted(channel, 42, "again") == [PLAN]


async def test_it_survives_a_failure_a_question_and_delegated_work(gateway, user):
    gateway.provider.play(saving(PLAN), Failure(400))
    assert PLAN in (await gateway.post("plan")).json()["error"]["message"]

    gateway.provider.play(
        Reply(PLAN, calls=[("exec", {"command": "true", "needs": {"network": True}})]), "Done."
    )
    assert (await gateway.ask("plan", user=user)).startswith(f"{PLAN}\n\nmain asks to run")
    assert await gateway.ask("/approve", user=user) == "Done."

    def team(request):
        if request.text == "find hotels":
            return "Booked." if request.results else saving("The lake hotel is best.")
        if request.text == "plan":
            hiring = Reply(PLAN, calls=[("sessions_spawn", {"task": "find hotels"})])
            return "I have asked for hotels." if request.results else hiring
        return f"They say: {request.text.removesuffix(file_list(['plan.md']))}"

    gateway.provider.script = team
    assert await gateway.ask("plan") == f"{PLAN}\n\nThey say: The lake hotel is best.\n\nBooked."
    meanwhile = "You need no visa. I have asked for hotels."
    gateway.provider.script = lambda request: (
        meanwhile if request.text == "plan" and request.results else team(request)
    )
    assert meanwhile in await gateway.ask("plan")


async def test_a_caller_who_asked_for_json_gets_json_alone(gateway):
    gateway.provider.script = lambda request: (
        '{"days": 2}' if request.results else looking("Two days, I think.")
    )
    response = await client_of(gateway).responses.create(
        model="clawbus", input="plan", text={"format": {"type": "json_object"}}
    )
    assert json.loads(response.output_text) == {"days": 2}
    assert json.loads(await streamed(gateway, "plan", response_format={"type": "json_object"})) == {"days": 2}


async def test_a_reviewers_verdict_counts_whatever_it_wrote_on_the_way(gateway):
    gateway.configure(pipelines={"p": {"steps": [{"agentId": "main"}, {"agentId": "main", "review": True}]}})

    def team(request):
        if "You review this work" in request.text:
            return "APPROVED" if request.results else looking("The dates are right.")
        return "Saved." if request.results else saving(PLAN)

    gateway.provider.script = team
    assert await gateway.ask("/pipeline p plan a trip") == f"{PLAN}\n\nSaved."


async def test_dressed_silence_posts_nothing_in_a_group_and_is_never_streamed(channel):
    for silence in ("NO_REPLY.", "**NO_REPLY**", "NO_REPLY。", "HEARTBEAT_OK"):
        channel.provider.play(looking("Let me look."), silence)
        assert await posted(channel, channel.group, "anyone?") == []
    channel.provider.play("The answer is seven. **NO_REPLY**")
    heard = []
    reply = await channel.clawbus.say_live("and?", session="silence", on_progress=heard.append)
    assert reply.text == "".join(each.text for each in heard) == "The answer is seven."


@pytest.mark.parametrize(
    "blank",
    [
        "",
        " \n\u200b",
        "<think>Hm.</think>",
        Reply(extra={"reasoning_content": "Hm."}, finish_reason="length"),
    ],
    ids=["empty", "invisible", "inline reasoning", "reasoning"],
)
async def test_a_blank_answer_is_tried_again_and_on_the_fallback(gateway, blank):
    gateway.provider.play(looking("Two files may matter."), blank, "Seven.")
    assert await gateway.ask("how many?") == "Two files may matter.\n\nSeven."
    gateway.configure(**SPARE)
    gateway.provider.script = lambda request: blank if request.model == "main" else "Eight."
    assert await gateway.ask("how many?") == "Eight."


async def test_a_model_that_stays_blank_is_named(gateway):
    gateway.provider.script = lambda _: ""
    response = await gateway.post("how many?")
    assert (response.status_code, len(gateway.provider.requests)) == (502, 3)
    assert "fake/main: it gave an empty answer" in response.json()["error"]["message"]


async def test_a_turn_waits_for_a_rate_limit_and_says_so(channel, bot):
    channel.provider.play(Failure(429, headers={"Retry-After": "42"}))
    bot.say(42, "hello")
    await until(lambda: any("Waiting 42 s" in status.text for status in bot.statuses(42)))
    bot.say(42, "/stop")
    assert await bot.texts(42, 1) == ["Stopped."]
