"""Search by meaning: providers, the model that runs here, and what happens when they fail."""

import asyncio
import shutil

from tests.fakes.provider import API_KEY, Failure, bag_of_words
from tests.integration.memory.searching import FAKE_MODEL, Memory
from tests.support.harness import free_port, until

TOPICS = (("cat", "feline"), ("invoice", "bill"), ("boat", "vessel"))


def by_topic(text):
    return [float(any(word in text for word in topic)) for topic in TOPICS] + [0.1]


async def test_a_provider_finds_by_meaning_and_its_use_is_recorded_without_text(gateway):
    gateway.provider.embedder = by_topic
    remote = {"baseUrl": gateway.provider.url, "apiKey": API_KEY}
    memory = Memory(gateway, provider="openai", remote=remote)
    memory.write("memory/pet.md", "Our cat sleeps.")
    memory.write("memory/work.md", "The invoice is due.")
    assert (await memory.indexed()).mode == "hybrid"
    assert await memory.paths("feline") == ["memory/pet.md"]
    assert await memory.recalled("feline") == []
    assert [model for model, _ in gateway.provider.embedded] == ["text-embedding-3-small"] * 3
    used = [event for event in await gateway.events("money.settled") if event.charge.agent_id == memory.agent]
    assert sum(event.usage.input_tokens for event in used) == 21
    assert "feline" not in repr(used)


async def test_the_weights_decide_between_a_word_and_a_meaning(gateway):
    gateway.provider.embedder = lambda text: by_topic("cat" if text == "tom" else text)
    memory = Memory(gateway, **FAKE_MODEL)
    memory.write("memory/meaning.md", "A cat sleeps.")
    memory.write("memory/word.md", "An invoice: tom.")
    await memory.indexed()
    for weight, first in ((0.9, "meaning"), (0.1, "word")):
        memory.configure(**FAKE_MODEL, query={"hybrid": {"vectorWeight": weight, "textWeight": 1 - weight}})
        assert (await memory.paths("tom"))[0] == f"memory/{first}.md"


async def test_many_look_alikes_do_not_bury_the_one_line_that_has_the_word(gateway):
    gateway.provider.embedder = by_topic
    memory = Memory(gateway, **FAKE_MODEL)
    memory.write(
        "memory/list.md", "\n".join(f"Parcel {n} went out by post on a working day." for n in range(300))
    )
    memory.write("memory/one.md", "QX7731")
    await memory.indexed()
    assert "memory/one.md" in await memory.paths("QX7731")


async def test_only_what_changed_is_embedded_again_until_the_model_changes(gateway):
    memory = Memory(gateway, **FAKE_MODEL)
    note = memory.write("memory/a.md", "one\ntwo\n")
    await memory.indexed()
    assert sorted(memory.embedded()) == ["one", "two"]
    note.write_text("zero\none\ntwo\n")
    note.rename(note.with_name("b.md"))
    await memory.indexed()
    assert memory.embedded() == ["zero"]

    gateway.provider.embedder = lambda text: bag_of_words(text, size=32)
    memory.configure(provider="fake", model="other")
    await until(lambda: len(gateway.provider.embedded) == 3)
    assert (await memory.indexed()).model == "fake/other"
    assert "degraded" not in await memory.answer("zero")


async def test_a_provider_that_takes_few_texts_at_once_gets_them_so(gateway):
    gateway.provider.most_texts = 10
    memory = Memory(gateway, provider="fake", model="small-batches")
    lines = [f"line {number}" for number in range(70)]
    memory.write("memory/a.md", "\n".join(lines))
    assert (await memory.indexed()).embedded == 70
    assert sorted(memory.embedded()) == sorted(lines)


async def test_notes_are_found_by_keyword_while_the_provider_is_down(gateway):
    gateway.provider.embedder = lambda _: Failure(503)
    memory = Memory(gateway, **FAKE_MODEL)
    memory.write("memory/a.md", "The kestrel nests in May.")
    failed = await memory.command("index")
    assert failed.code == 1
    assert "fake/embed is not available" in failed.err
    answer = await memory.answer("kestrel")
    assert answer["results"][0]["path"] == "memory/a.md"
    assert "keyword only" in answer["degraded"]
    assert "Degraded" in (await memory.command("status")).out

    gateway.provider.embedder = bag_of_words
    assert (await memory.indexed()).mode == "hybrid"


async def test_a_provider_that_hangs_holds_up_no_turn_and_no_search(gateway):
    memory = Memory(gateway, **FAKE_MODEL)
    memory.write("memory/a.md", "The kestrel nests in May.")
    await memory.indexed()
    gateway.provider.embedder = lambda _: asyncio.Event().wait()
    assert await memory.recalled("kestrel") == ["The kestrel nests in May."]
    answer = await memory.answer("kestrel")
    assert answer["results"] and "keyword only" in answer["degraded"]
    assert await gateway.ask("hello")


async def test_deleting_or_rebuilding_the_index_loses_nothing(gateway):
    memory = Memory(gateway, **FAKE_MODEL)
    memory.write("memory/a.md", "The kestrel nests in May.")
    await gateway.ask("I saw a kestrel.")
    await memory.indexed()
    before, lines = await memory.search("kestrel"), set(memory.embedded()) - {"kestrel"}
    assert len(before) == 2

    shutil.rmtree(memory.store)
    assert await memory.paths("kestrel")
    await until(lambda: lines <= {text for _, text in gateway.provider.embedded})
    await memory.indexed()
    assert await memory.search("kestrel") == before

    memory.embedded()
    assert (await gateway.run("rebuild")).code == 0
    await memory.indexed()
    assert lines == set(memory.embedded())
    assert await memory.search("kestrel") == before


async def test_the_default_model_finds_across_languages(gateway):
    memory = Memory(gateway, provider=None)
    memory.write("memory/a.md", "I am allergic to peanuts.")
    memory.write("memory/b.md", "汽车下个月需要换轮胎。")
    (status,) = (await memory.command("index", "--json")).json()
    assert (status["mode"], status["embedded"]) == ("hybrid", 2)
    assert await memory.paths("我对什么食物过敏？") == ["memory/a.md"]
    assert await memory.paths("When does the car need new tyres?") == ["memory/b.md"]
    assert await memory.recalled("Explain how a compiler works") == []


async def test_a_missing_folder_and_an_unreachable_hub_are_reported(gateway):
    memory = Memory(gateway, provider="local", local={"modelPath": "我的 模型"})
    memory.write("memory/a.md", "kestrel")
    assert "我的 模型 has no config.json" in (await memory.command("index")).err

    gateway.home.env_file.touch()
    saved, hub = gateway.home.env_file.read_text(), f"http://127.0.0.1:{free_port()}"
    gateway.home.env_file.write_text(f"{saved}\nHF_ENDPOINT={hub}\n")
    try:
        memory.configure(provider="local", model="nobody/nothing")
        assert f"Cannot download it from {hub}" in (await memory.command("index")).err
    finally:
        gateway.home.env_file.write_text(saved)
    assert await memory.paths("kestrel") == ["memory/a.md"]
