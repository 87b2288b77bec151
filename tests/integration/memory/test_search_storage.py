"""The index on disk: erasing, damage, compaction and restarts."""

import asyncio
import base64
import struct
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from clawbus_common.access import audiences
from clawbus_common.contracts.search import EMBED, Embeddings, IndexStatusRequest, SearchRequest
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Origin, Sender
from clawbus_common.events.messages import UserMessage
from clawbus_common.runtime.service import connect
from clawbus_memory.search.index import SearchIndex
from tests.fakes.provider import bag_of_words
from tests.support.harness import until

FILLER = "".join(f"Entry {number}.\n" for number in range(1100))


@pytest.fixture
async def embedded(config, log):
    """Stands in for the runner, and lists the texts that it was given."""
    texts = []

    async def embed(wanted):
        texts.extend(wanted.texts)
        data = b"".join(struct.pack("<64e", *bag_of_words(text)) for text in wanted.texts)
        return Embeddings(vectors=base64.b64encode(data).decode())

    model = '"memorySearch": {"provider": "openai"}, "model"'
    config.home.config_file.write_text(config.home.config_file.read_text().replace('"model"', model))
    serving = asyncio.create_task(EMBED.serve(log, embed))
    yield texts
    serving.cancel()


@asynccontextmanager
async def current_index(config):
    async with connect("memory", config) as service, asyncio.TaskGroup() as tasks:
        index = SearchIndex(service)
        running = tasks.create_task(index.run())
        await settled(index)
        yield index
        running.cancel()


async def settled(index):
    async def is_current():
        return (await index.status(IndexStatusRequest(agent_id="main"))).current

    await until(is_current)


async def snippets(index, query):
    answer = await index.search(SearchRequest(agent_id="main", audience=OWNER, query=query))
    return sorted(found.snippet for found in answer.results if query in found.snippet)


async def say(log, key, text):
    chat, sender = Address(channel="http", chat=key), Sender(id="owner")
    message = UserMessage(
        id=text, session_key=key, agent_id="main", reply_to=chat, sender=sender, heading="", text=text
    )
    return await log.append(subjects.session(key), message, Origin(cause="test", audience=OWNER))


def write(config, name, text):
    file = config.home.root / "workspace" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def stored_files(config):
    return [file for file in (config.home.projections / "lancedb").rglob("*") if file.is_file()]


@pytest.mark.parametrize("restart", [False, True])
async def test_forgetting_leaves_nothing_of_a_session_on_disk(config, log, embedded, restart):
    secret = await say(log, "gone", "qzxjvkw rumour")
    await say(log, "kept", "another rumour")
    summary = write(config, audiences.summary_name("gone", "2026-01-01"), "A qzxjvkw was told.")
    write(config, "memory/many.md", FILLER)

    async def erase():
        await log.jetstream.delete_msg(subjects.STREAM, secret.seq)
        summary.unlink()

    async def forget(index):
        await index.forget([secret.subject])
        # Older files hold the words and vectors in forms that a search for bytes would miss.
        assert not [file for file in held if file.exists()]
        assert not [file for file in stored_files(config) if b"qzxjvkw" in file.read_bytes()]
        assert await snippets(index, "qzxjvkw") == []
        assert await snippets(index, "rumour") == ["User: another rumour"]
        await settled(index)
        assert embedded == ["qzxjvkw", "rumour"]

    async with current_index(config) as index:
        assert len(await snippets(index, "qzxjvkw")) == 2
        assert any(b"qzxjvkw" in file.read_bytes() for file in stored_files(config))
        held = [file for file in stored_files(config) if {"data", "_indices"} & set(file.parts[-3:])]
        embedded.clear()
        await erase()
        if not restart:
            await forget(index)
    if restart:
        async with current_index(config) as index:
            await forget(index)


async def test_a_restart_embeds_nothing_again_and_damage_is_repaired(config, log, embedded):
    write(config, "memory/a.md", "heron one")
    await say(log, "chat", "heron two")
    expected = ["User: heron two", "heron one"]
    async with current_index(config):
        assert sorted(embedded) == expected
    embedded.clear()
    async with current_index(config) as index:
        assert embedded == []
        assert await snippets(index, "heron") == expected
    for file in stored_files(config):
        file.write_bytes(b"damaged")
    embedded.clear()
    async with current_index(config) as index:
        assert sorted(embedded) == expected
        assert await snippets(index, "heron") == expected


def test_the_service_starts_without_its_heavy_libraries():
    check = (
        "import sys, clawbus_memory.service; print({'lancedb', 'onnxruntime', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
