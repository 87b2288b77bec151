import asyncio
from base64 import b64encode

import openai
import pytest
from openai.types.chat import ChatCompletion

from tests.fakes.provider import Failure, Reply, call, echo
from tests.fakes.telegram_files import pdf
from tests.support.openai_client import SEEING, answers_in, client_of, data_url, picture_url, pictures_in


@pytest.fixture
async def client(gateway):
    async with client_of(gateway) as client:
        yield client


@pytest.fixture(params=["with user", "without user"])
def chat(request, gateway, client, user):
    """Sends texts that the user and the assistant said in turn, and gives what the model was sent."""

    async def send(*texts):
        messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
        named = {"user": user} if request.param == "with user" else {}
        await client.chat.completions.create(model="clawbus", messages=messages, **named)
        return gateway.provider.requests[-1]

    return send


def saying(text):
    return {"model": "clawbus/main", "messages": [{"role": "user", "content": text}]}


async def test_a_completion_has_the_published_shape(gateway, client):
    messages = [{"role": "system", "content": "Be terse."}, {"role": "user", "content": "你好"}]
    completion = await client.chat.completions.create(
        model="openclaw", messages=messages, tools=[], response_format={"type": "json_object"}
    )
    ChatCompletion.model_validate(completion.to_dict())
    assert (completion.choices[0].message.content, completion.usage.total_tokens) == ("echo: 你好", 15)
    assert all(rule in gateway.provider.requests[0].system for rule in ("Be terse.", "one JSON object"))


async def test_the_stream_helper_gets_the_answer_and_usage(gateway, client):
    gateway.provider.script = lambda request: Reply(echo(request), usage=(10, 150))
    text = "一行\u2028又一行\n" * 20
    async with client.chat.completions.stream(
        **saying(text), stream_options={"include_usage": True}
    ) as stream:
        deltas = [event.delta async for event in stream if event.type == "content.delta"]
        final = await stream.get_final_completion()
    assert "".join(deltas) == final.choices[0].message.content == f"echo: {text}"
    assert (final.choices[0].finish_reason, final.usage.total_tokens) == ("stop", 160)
    chunks = [chunk async for chunk in await client.chat.completions.create(**saying("hi"), stream=True)]
    assert all(chunk.choices and not chunk.usage for chunk in chunks)


async def test_a_failure_in_a_stream_raises(gateway, client):
    gateway.provider.play(Failure(401))
    with pytest.raises(openai.APIError, match="apiKey"):
        await anext(
            c async for c in await client.chat.completions.create(**saying("hi"), stream=True) if c.usage
        )


async def test_the_model_sees_the_callers_conversation_once_through_edits_and_side_requests(chat):
    await chat("one")
    await chat("### Task: write a title for this chat")
    for texts in [
        ("one", "echo: one", "two"),
        ("one", "echo: one", "two", "echo: two", "three"),
        ("one", "echo: one", "two", "echo: two", "three"),
        ("one", "echo: one", "two", "echo: two", "Suggest a title"),
        ("one", "echo: one", "second"),
        ("one", "an edited answer", "second", "echo: second", "four"),
        ("another chat", "yes", "go on"),
        ("one", "echo: one", "two", "echo: two", "three", "echo: three", "five"),
    ]:
        request = await chat(*texts)
        assert (request.said, answers_in(request)) == (list(texts[::2]), list(texts[1::2]))


async def test_a_chat_that_goes_on_stores_only_what_is_new(gateway, chat):
    gateway.configure(session={"reset": {"mode": "idle", "idleMinutes": 0.0001}})
    async with gateway.log() as log:
        texts = []
        for n in range(6):
            before = await log.head()
            request = await chat(*texts, f"question {n}?")
            texts += [f"question {n}?", f"echo: question {n}?"]
            assert (request.said, answers_in(request)) == (texts[::2], texts[1:-1:2])
            stored = str([record.event async for record in log.read(">", after=before)])
            assert n < 2 or {m for m in range(n + 1) if f"question {m}?" in stored} == {n}


async def test_two_requests_that_go_on_from_one_answer_do_not_see_each_other(gateway, chat):
    await chat("a", "b", "c")
    await asyncio.gather(*(chat("a", "b", "c", "echo: c", text) for text in "xy"))
    assert sorted(request.said for request in gateway.provider.requests[1:]) == [list("acx"), list("acy")]


async def test_another_agent_that_takes_a_message_gets_the_whole_chat(gateway, chat):
    gateway.configure(
        agents={"list": [{"id": "main"}, {"id": "coder"}]},
        bindings=[{"agentId": "coder", "match": {"channel": "http", "keywords": ["python"]}}],
    )
    texts = ["zero", "yes"]
    for text in ("one", "python", "two", "@coder three", "four"):
        request = await chat(*texts, text)
        assert len(request.said) == len(texts) // 2 + 1
        texts += [text, echo(request)]


async def test_a_pdf_and_a_recording_are_read_once(gateway, chat):
    gateway.configure(terminals={"speech": {"stt": "fake/whisper-1"}})
    gateway.provider.script = lambda _: "ok"
    parts = [
        {
            "type": "file",
            "file": {"filename": "a.pdf", "file_data": data_url("application/pdf", pdf("Sales"))},
        },
        {"type": "input_audio", "input_audio": {"data": b64encode(b"sum it up").decode(), "format": "wav"}},
    ]
    for texts in [(parts,), (parts, "ok", "more"), (parts, "ok", "more", "ok", "again")]:
        sent = str((await chat(*texts)).messages)
        assert (sent.count("Sales"), sent.count("sum it up")) == (1, 1)


async def test_a_question_that_got_no_answer_is_not_asked_twice(gateway, client, user):
    messages = [{"role": "user", "content": "one"}, {"role": "assistant", "content": "yes"}]
    gateway.provider.play(Failure(401))
    with pytest.raises(openai.InternalServerError):
        await client.chat.completions.create(
            model="clawbus", messages=messages + saying("two")["messages"], user=user
        )
    messages += saying("two")["messages"] + saying("three")["messages"]
    await client.chat.completions.create(model="clawbus", messages=messages, user=user)
    assert gateway.provider.requests[-1].said == ["one", "two", "three"]


async def test_commands_in_a_resent_history_keep_their_effect(chat):
    request = await chat("old", "echo: old", "/new", "Started.", "kept", "yes", "/status", "idle", "now")
    assert request.said == ["kept", "now"]


async def test_a_picture_stays_in_view_once(gateway, chat):
    gateway.configure(models=SEEING)
    gateway.provider.script = lambda _: "red"
    look = [{"type": "text", "text": "look"}, {"type": "image_url", "image_url": {"url": picture_url()}}]
    for texts in [
        (look,),
        (look, "red", "sure?"),
        (look, "blue", "sure?"),
        (look, "blue", "sure?", "red", "ok"),
    ]:
        assert pictures_in(await chat(*texts)) == [picture_url()]


async def test_user_keeps_tool_results_and_needs_no_resent_history(gateway, client, user):
    gateway.provider.play(call("read", path="AGENTS.md"))
    await client.chat.completions.create(**saying("one"), user=user)
    await client.chat.completions.create(**saying("two"), user=user)
    assert gateway.provider.requests[-1].said == ["one", "two"]
    history = [{"role": "user", "content": "one"}, {"role": "assistant", "content": "echo: one"}]
    await client.chat.completions.create(
        model="clawbus", messages=history + saying("2")["messages"], user=user
    )
    roles = [message["role"] for message in gateway.provider.requests[-1].messages]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


async def test_a_long_resent_history_is_summarised_once(gateway, client, user):
    gateway.configure(agents={"defaults": {"historyLimit": 8}})
    gateway.provider.script = lambda request: "In short." if request.is_summary else echo(request)
    messages = []
    for n in range(10):
        messages += [
            {"role": "user", "content": f"question {n}"},
            {"role": "assistant", "content": "so " * 30},
        ]
    for text in ("next", "last"):
        messages.append({"role": "user", "content": text})
        completion = await client.chat.completions.create(model="clawbus", messages=messages, user=user)
        messages.append(completion.choices[0].message.to_dict())
    last = gateway.provider.requests[-1]
    assert sum(request.is_summary for request in gateway.provider.requests) == 1
    assert ("In short." in last, "question 0" in last) == (True, False)
    assert last.said[-3:] == ["question 9", "next", "last"]


async def test_what_came_through_another_channel_is_not_the_callers_to_drop(gateway, client):
    await gateway.say_live("from the terminal", session="shared-channels")
    messages = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    await client.chat.completions.create(
        model="clawbus", messages=messages, extra_headers={"x-openclaw-session-key": "shared-channels"}
    )
    assert sorted(gateway.provider.requests[-1].said) == ["from the terminal", "user", "user"]


async def test_an_idempotency_key_names_one_turn(gateway, client, user):
    key = {"extra_headers": {"Idempotency-Key": user}}
    first, second = [await client.chat.completions.create(**saying("pay"), **key) for _ in range(2)]
    assert (first, len(gateway.provider.requests)) == (second, 1)
    with pytest.raises(openai.ConflictError, match="different request"):
        await client.chat.completions.create(**saying("pay more"), **key)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "Client-side function tools"),
        ({"messages": [{"role": "tool", "tool_call_id": "1", "content": "x"}]}, "Client-side function tools"),
        ({"messages": [{"role": "assistant", "content": "x"}]}, "must end with"),
        ({"messages": []}, "empty"),
        ({"messages": [{"role": "user", "content": "x"}] * 5001}, "at most 5000"),
        ({"n": 2}, "`n` must be 1"),
    ],
)
async def test_what_cannot_be_done_is_refused(gateway, client, changes, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        await client.chat.completions.create(**saying("hi") | changes)
    assert gateway.provider.requests == []


async def test_the_endpoint_can_be_switched_off(gateway, client):
    gateway.configure(gateway={"http": {"endpoints": {"chatCompletions": {"enabled": False}}}})
    with pytest.raises(openai.NotFoundError, match="chatCompletions"):
        await client.chat.completions.create(**saying("hi"))


async def test_the_agents_are_the_models(gateway, client):
    gateway.configure(agents={"list": [{"id": "main"}, {"id": "coder", "default": True}]})
    assert [model.id async for model in client.models.list()] == ["clawbus/coder", "clawbus/main"]
    assert (await client.models.retrieve("openclaw/main")).id == "openclaw/main"
    with pytest.raises(openai.NotFoundError, check=lambda error: error.code == "model_not_found"):
        await client.models.retrieve("clawbus/nobody")
