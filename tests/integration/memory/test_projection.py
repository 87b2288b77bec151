import asyncio
import shutil

import pytest

from clawbus_common.contracts.memory import REBUILD, RebuildRequest, RowCounts, all_sessions
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Audience
from clawbus_memory.projection import projector
from tests.integration.memory.history import all_rows, database_file, say, sql, turn

MAIN = "agent:main:main"
GUEST = "agent:helper:telegram:direct:7"
PERSON = Audience(kind="person", id="telegram:7")


async def message_counts(log):
    return {session.key: session.messages for session in await all_sessions(log)}


async def test_a_turn_becomes_messages_and_usage(config, log, memory):
    await turn(log, GUEST, "m1", PERSON)
    async with memory():
        [session] = await all_sessions(log)

    assert (session.key, session.agent_id, session.audience) == (GUEST, "helper", "person:telegram:7")
    assert (session.messages, session.input_tokens, session.output_tokens) == (4, 30, 5)
    assert sql(config, "SELECT role, author, text FROM messages") == [
        ("user", "42", "读一下笔记"),
        ("assistant", "a/b", ""),
        ("tool", "read", "milk\0"),
        ("assistant", "a/c", "Buy milk."),
    ]
    assert sql(
        config, "SELECT agent_id, model, audience, cause, input_tokens, cache_read_tokens FROM usage"
    ) == [
        ("helper", "a/b", "person:telegram:7", "m1", 10, 0),
        ("helper", "a/c", "person:telegram:7", "m1", 20, 8),
    ]


async def test_an_answer_includes_what_was_stored_just_before(log, memory):
    async with memory():
        assert await all_sessions(log) == []
        for count in range(1, 6):
            record = await say(log, MAIN, f"m{count}")
            [session] = await all_sessions(log)
            assert session.messages == count
            assert session.updated_at == record.time


async def test_the_log_is_followed_when_nobody_asks(config, log, memory, monkeypatch):
    monkeypatch.setattr(projector, "FOLLOW_SECONDS", 0.1)
    async with memory():
        await all_sessions(log)
        await say(log, MAIN, "m1", "written unasked")
        while not any(
            b"written unasked" in file.read_bytes() for file in database_file(config).parent.iterdir()
        ):
            await asyncio.sleep(0.1)
    assert sql(config, "SELECT text FROM messages") == [("written unasked",)]


async def test_a_repeated_message_counts_once_in_each_session(config, log, memory):
    await say(log, MAIN, "m1", "first")
    await say(log, MAIN, "m1", "repeat in the same batch")
    async with memory():
        await all_sessions(log)
        await say(log, MAIN, "m1", "repeat in a later batch")
        await say(log, GUEST, "m1", "another session")
        assert await message_counts(log) == {MAIN: 1, GUEST: 1}
    assert sql(config, "SELECT text FROM messages") == [("first",), ("another session",)]


async def test_catching_up_in_the_middle_of_many_sessions_misses_nothing(log, memory):
    async with memory():
        for first, count in ((0, 400), (400, 100), (500, 20)):
            for number in range(first, first + count):
                await say(log, f"agent:main:u{number}", "m1")
            await say(log, "agent:main:u7", f"after{first}")
            assert len(await all_sessions(log)) == first + count
        assert (await message_counts(log))["agent:main:u7"] == 4


async def test_a_restart_goes_on_from_the_saved_position(config, log, memory):
    await turn(log, MAIN, "m1")
    async with memory():
        await all_sessions(log)
    sql(config, "UPDATE messages SET text = 'would not survive a rebuild' WHERE seq = 1")
    await turn(log, MAIN, "m2")
    async with memory():
        assert await message_counts(log) == {MAIN: 8}
    assert sql(config, "SELECT text FROM messages WHERE seq = 1") == [("would not survive a rebuild",)]


async def test_rebuild_gives_the_same_rows(config, log, memory):
    async with memory():
        for number in range(3):
            await turn(log, MAIN, f"m{number}")
            await say(log, GUEST, "repeated", "Too long to be stored inline. " * 5000, PERSON)
            await all_sessions(log)
    followed = all_rows(config)
    sql(config, "DELETE FROM usage")

    async with memory():
        counts = await REBUILD.call(log, RebuildRequest())
    assert counts == RowCounts(sessions=2, messages=13, model_calls=6)
    assert all_rows(config) == followed


def damage_the_blocks(config):
    """The headers stay whole, so the file still looks like a database."""
    file, headers = database_file(config), 3 * 4096
    data = file.read_bytes()
    file.write_bytes(data[:headers] + b"\xa5" * (len(data) - headers))


HARM = {
    "deleted": lambda config: shutil.rmtree(config.home.projections),
    "emptied": lambda config: database_file(config).write_bytes(b""),
    "overwritten": lambda config: database_file(config).write_bytes(b"not a database" * 1000),
    "damaged blocks": damage_the_blocks,
    "missing table": lambda config: sql(config, "DROP TABLE messages"),
    "other schema": lambda config: sql(
        config, "UPDATE position SET schema_digest = 'old'; DELETE FROM usage"
    ),
}


@pytest.mark.parametrize("harm", HARM)
async def test_a_harmed_projection_rebuilds_itself(config, log, memory, harm):
    await turn(log, MAIN, "m1")
    async with memory():
        sessions = await all_sessions(log)
    rows = all_rows(config)

    HARM[harm](config)
    async with memory():
        assert await all_sessions(log) == sessions
    assert all_rows(config) == rows


async def test_deleting_the_folder_under_a_running_service_loses_nothing(config, log, memory):
    await turn(log, MAIN, "m1")
    async with memory():
        await all_sessions(log)
        shutil.rmtree(config.home.projections)
        await turn(log, MAIN, "m2")
        assert await message_counts(log) == {MAIN: 8}
    assert sql(config, "SELECT count(*) FROM messages") == [(8,)]


@pytest.mark.parametrize("length", [1, 2, 3], ids=["shorter", "as long", "longer"])
async def test_rows_from_another_log_are_dropped(log, memory, length):
    await say(log, MAIN, "old1")
    await say(log, GUEST, "old2")
    async with memory():
        await all_sessions(log)

    await log.jetstream.delete_stream(subjects.STREAM)
    async with memory():
        for number in range(length):
            await say(log, GUEST, f"new{number}")
        assert await message_counts(log) == {GUEST: length}


async def test_an_unreadable_event_is_named_and_stops_nothing_else(log, memory):
    await say(log, MAIN, "m1")
    await log.jetstream.publish(subjects.session(MAIN), b"{broken")
    await say(log, MAIN, "m2")
    async with memory():
        with pytest.raises(ClawbusError, match="Cannot read event 2"):
            await all_sessions(log)
        await log.jetstream.delete_msg(subjects.STREAM, 2)
        assert await message_counts(log) == {MAIN: 2}


async def test_a_folder_that_cannot_be_made_is_named(config, log, memory):
    config.home.projections.write_text("a file is in the way")
    await say(log, MAIN, "m1")
    async with memory():
        with pytest.raises(ClawbusError, match=r"Cannot build .*sessions\.duckdb.*Not a directory"):
            await all_sessions(log)
        config.home.projections.unlink()
        assert await message_counts(log) == {MAIN: 1}


async def test_a_second_instance_stands_by_until_the_first_ends(log, memory, caplog):
    await say(log, MAIN, "m1")
    first_may_end, first_is_up = asyncio.Event(), asyncio.Event()

    async def run_first():
        async with memory():
            first_is_up.set()
            await first_may_end.wait()

    first = asyncio.create_task(run_first())
    await first_is_up.wait()
    async with memory(wait=False) as second:
        assert await message_counts(log) == {MAIN: 1}
        assert "Standing by" in caplog.text
        assert not second.ready.is_set()

        first_may_end.set()
        await first
        await second.ready.wait()
        await second.log.client.flush()
        assert await message_counts(log) == {MAIN: 1}
