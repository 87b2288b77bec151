"""Streams, chains, files and background work, through the official client."""

import asyncio

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.fakes.provider import API_KEY, Failure, Reply, call
from tests.support.harness import until
from tests.support.openai_client import (
    SEEING,
    answers_in,
    client_of,
    data_url,
    hold,
    picture_url,
    pictures_in,
)

ANSWER = "The answer comes in several pieces, 一段一段地, and is whole at the end"


@pytest.fixture
async def client(gateway):
    async with client_of(gateway) as client:
        yield client


async def create(client, text, after=None, **options):
    if after:
        options["previous_response_id"] = after.id
    return await client.responses.create(model="clawbus", input=text, **options)


async def streamed(client, text, **options):
    async with client.responses.stream(model="clawbus", input=text, **options) as stream:
        deltas = [event.delta async for event in stream if event.type == "response.output_text.delta"]
        final = await stream.get_final_response()
    assert "".join(deltas) == final.output_text
    return final


async def finished(client, response):
    async def poll():
        now = await client.responses.retrieve(response.id)
        return now.status != "in_progress" and now

    return await until(poll)


async def test_a_stream_has_every_event_in_its_published_shape(gateway, client):
    gateway.provider.play(ANSWER)
    events = [event async for event in await create(client, "hi", stream=True, metadata={"job": "7"})]
    assert " ".join(dict.fromkeys(event.type.removeprefix("response.") for event in events)) == (
        "created in_progress output_item.added content_part.added output_text.delta "
        "output_text.done content_part.done output_item.done completed"
    )
    assert [event.sequence_number for event in events] == list(range(len(events)))
    shapes = TypeAdapter(ResponseStreamEvent)
    for event in events:
        shapes.validate_python(event.to_dict())
    final = events[-1].response
    assert (final.output_text, final.usage.total_tokens, final.metadata["job"]) == (ANSWER, 15, "7")
    assert (
        Response.model_validate((await client.responses.retrieve(final.id)).to_dict()).to_dict()
        == final.to_dict()
    )


async def test_text_arrives_while_the_model_writes_and_a_quiet_stream_is_kept_alive(gateway):
    gateway.provider.play(Reply(f"{ANSWER} {API_KEY} ok", ends_after=(release := asyncio.Event())))
    seen = ""
    async with gateway.http.stream("POST", "/v1/responses", json={"input": "hi", "stream": True}) as stream:
        async for line in stream.aiter_lines():
            seen += line
            if line.startswith(":") and "output_text.delta" in seen:
                release.set()
    assert seen.endswith("data: [DONE]")
    assert API_KEY[:10] not in seen


async def test_a_failed_providers_text_stays_out_of_the_stream(gateway, client):
    gateway.configure(agents={"defaults": {"model": {"primary": "fake/main", "fallbacks": ["fake/spare"]}}})
    gateway.provider.play(Reply("Half an ans" * 5, cut=True), ANSWER)
    assert (await streamed(client, "hi")).output_text == ANSWER


async def test_a_stream_waits_for_delegated_work(gateway, client):
    told = asyncio.Event()

    async def script(request):
        if request.text == "count":
            await told.wait()
            return "forty-two"
        if "forty-two" in request:
            return ANSWER
        if request.results:
            # For longer than a draft is held.
            asyncio.get_running_loop().call_later(1.2, told.set)
            return Reply("I have asked someone, and will", ends_after=told)
        return call("sessions_spawn", task="count")

    gateway.provider.script = script
    response = await streamed(client, "delegate")
    assert response.output_text == ANSWER
    # Two calls before the work was handed over, and one after.
    assert (
        response.usage.total_tokens == (await client.responses.retrieve(response.id)).usage.total_tokens == 45
    )


async def test_a_failed_turn_raises_with_its_cause_and_is_not_repeated(gateway, client):
    gateway.provider.play(Failure(401), Failure(401))
    with pytest.raises(openai.InternalServerError, match="apiKey"):
        await create(client, "hi")
    with pytest.raises(openai.APIError, match="apiKey"):
        await streamed(client, "hi")
    assert len(gateway.provider.requests) == 2


async def test_a_caller_who_hangs_up_loses_no_turn(gateway, client, user):
    release = hold(gateway.provider, "slow")
    keyed = {"user": user, "extra_headers": {"Idempotency-Key": user}}
    async with await create(client, "slow", stream=True, **keyed) as stream:
        begun = (await anext(stream)).response
    release.set()
    assert (await finished(client, begun)).output_text == "echo: slow"
    assert (
        (await streamed(client, "slow", **keyed)).id == (await create(client, "slow", **keyed)).id == begun.id
    )
    assert len(gateway.provider.requests) == 1


async def test_each_response_can_be_continued_from_where_it_ended(gateway, client):
    requests = gateway.provider.requests
    gateway.provider.play(call("read", path="AGENTS.md"))
    root = await create(client, "root", instructions="Only this once.")
    left = await create(client, "left", root)
    assert (requests[-1].said, "Only this once." in requests[-1]) == (["root", "left"], False)
    assert (await gateway.events("message.received"))[-1].options.earlier is None

    right = await create(client, "right", root)
    assert requests[-1].said == ["root", "right"]
    assert [m["role"] for m in requests[-1].messages].count("tool") == 1
    await create(client, "on", left)
    assert (requests[-1].said, answers_in(requests[-1])) == (
        ["root", "left", "on"],
        ["echo: root", "echo: left"],
    )

    tip = await create(client, "tip", right)
    await asyncio.gather(*(create(client, f"leaf {n}", tip) for n in range(3)))
    assert sorted(r.said for r in requests[-3:]) == [["root", "right", "tip", f"leaf {n}"] for n in range(3)]


async def test_an_older_response_of_a_user_keeps_what_came_before_it(gateway, client, user):
    _, second, _ = [await create(client, text, user=user) for text in ("one", "two", "three")]
    await create(client, "other", second, user=user)
    assert gateway.provider.requests[-1].said == ["one", "two", "other"]


async def test_a_reset_rule_does_not_cut_a_chain(gateway, client):
    gateway.configure(session={"reset": {"mode": "idle", "idleMinutes": 0.0001}})
    await create(client, "two", await create(client, "one"))
    assert gateway.provider.requests[-1].said == ["one", "two"]


async def test_nested_metadata_is_refused(client):
    with pytest.raises(openai.BadRequestError, match=r"metadata\.a: a value must be text"):
        await create(client, "hi", metadata={"a": {"b": "c"}})


async def test_what_cannot_be_continued_is_refused(gateway, client):
    gateway.configure(agents={"list": [{"id": "main"}, {"id": "coder"}]})
    with pytest.raises(
        openai.BadRequestError, check=lambda error: error.code == "previous_response_not_found"
    ):
        await create(client, "hi", previous_response_id=f"resp_{'0' * 48}")
    with pytest.raises(openai.NotFoundError):
        await client.responses.retrieve("resp_*")
    first = await client.responses.create(model="clawbus/coder", input="hi")
    with pytest.raises(openai.BadRequestError, match="Ask clawbus/coder"):
        await client.responses.create(model="clawbus/main", input="hi", previous_response_id=first.id)
    assert (await create(client, "go on", first)).metadata["session_key"] == first.metadata["session_key"]


async def test_pictures_and_files_reach_the_model_once_in_each_branch(gateway, client):
    gateway.configure(models=SEEING)
    notes = data_url("text/plain", "\ufeff会议在周二\r\n".encode())
    content = [
        {"type": "input_text", "text": "look"},
        {"type": "input_image", "image_url": picture_url()},
        {"type": "input_file", "filename": "../笔记.txt", "file_data": notes},
    ]
    first = await create(client, [{"role": "user", "content": content}])
    for text in ("and then", "or else"):
        await create(client, text, first)
    for request in gateway.provider.requests:
        assert pictures_in(request) == [picture_url()]
        assert str(request.messages).count("会议在周二") == 1


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ({"type": "input_image", "image_url": "https://example.invalid/a.png"}, "not fetched"),
        ({"type": "input_file", "file_url": "https://example.invalid/a.pdf"}, "not fetched"),
        ({"type": "input_file", "file_id": "file-1"}, "no file store"),
        ({"type": "input_image", "image_url": "data:image/png;base64,@@"}, "not valid base64"),
        ({"type": "input_file", "file_data": ""}, "empty"),
        ({"type": "video"}, "a part must be"),
    ],
)
async def test_a_part_that_cannot_be_read_is_refused(gateway, client, part, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        await create(client, [{"role": "user", "content": [part]}])
    assert gateway.provider.requests == []


async def test_cancelling_ends_that_turn_and_no_other(gateway, client, user):
    hold(gateway.provider, "running")
    running, waiting, spared = [
        await create(client, text, user=user, background=True) for text in ("running", "waiting", "spared")
    ]
    await until(lambda: gateway.provider.requests)
    with pytest.raises(openai.BadRequestError, match="not finished"):
        await create(client, "too soon", running)
    assert (await client.responses.cancel(waiting.id)).status == "cancelled"
    assert (await client.responses.retrieve(running.id)).status == "in_progress"
    for _ in range(2):
        assert (await client.responses.cancel(running.id)).status == "cancelled"
    assert (await finished(client, spared)).output_text == "echo: spared"
    assert (await client.responses.cancel(spared.id)).status == "completed"
    assert [request.text for request in gateway.provider.requests] == ["running", "spared"]


async def test_cancelling_reaches_an_agent_called_by_name_and_delegated_work(gateway, client):
    gateway.configure(agents={"list": [{"id": "main"}, {"id": "coder"}]})

    async def script(request):
        if request.text == "count":
            await asyncio.Event().wait()
        return "Asked." if request.results else call("sessions_spawn", task="count")

    gateway.provider.script = script
    response = await create(client, "@coder delegate", background=True)
    await until(lambda: len(gateway.provider.requests) == 3)
    assert (await client.responses.cancel(response.id)).status == "cancelled"

    async def child_stopped():
        replies = (event.reply for event in await gateway.events("turn.ended"))
        return any("agent:coder:subagent" in r.session_key and r.failure == "stopped" for r in replies)

    await until(child_stopped)


async def test_a_background_stream_can_be_resumed(client):
    events = [event async for event in await create(client, ANSWER, stream=True, background=True)]
    again = await client.responses.retrieve(events[0].response.id, stream=True, starting_after=2)
    assert [event async for event in again] == events[3:]


async def test_responses_outlive_a_crash_but_not_their_session(clawbus):
    await clawbus.start()
    release = hold(clawbus.provider, "slow")
    async with client_of(clawbus) as client:
        content = [{"type": "input_file", "file_data": data_url("text/plain", b"zebra-crossing")}]
        first = await create(client, [{"role": "user", "content": content}], metadata={"a": "zebra-crossing"})
        slow = await create(client, "slow", first, background=True)
        await until(lambda: len(clawbus.provider.requests) == 2)
        await clawbus.kill()
        release.set()
        await clawbus.start()
        assert (await finished(client, slow)).output_text == "echo: slow"
        await create(client, "last", slow)
        assert clawbus.provider.requests[-1].said[-2:] == ["slow", "last"]
        assert str(clawbus.provider.requests[-1].said).count("zebra-crossing") == 1

        assert (await clawbus.run("forget", first.metadata["session_key"], "--yes")).code == 0
        with pytest.raises(openai.NotFoundError):
            await client.responses.retrieve(slow.id)
    assert [
        f for f in clawbus.home.log.rglob("*") if f.is_file() and b"zebra-crossing" in f.read_bytes()
    ] == []
