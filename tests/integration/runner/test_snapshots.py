"""A snapshot shortens a cold read, gives the same state, and outlives nothing that it was made of."""

import asyncio

import pytest
from nats.js import JetStreamContext

from benchmarks.filled_log import fill
from clawbus.history import events_file
from clawbus_common.bus import blobs
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.forgetting import QuotesErased, SessionForgotten
from clawbus_runner.core.evolve import evolve
from clawbus_runner.core.state import State
from clawbus_runner.turns import snapshots
from clawbus_runner.turns.journal import SNAPSHOT_EVERY, Journal
from clawbus_runner.turns.snapshots import Snapshot, Snapshots
from tests.support.bare_broker import stored_log
from tests.support.harness import until
from tests.support.paths import ROOT


@pytest.fixture
async def log(tmp_path):
    async with stored_log(tmp_path) as log:
        yield log


async def cold(log, subject):
    """A journal that was read afresh, and how many events that took."""
    decode, read = log.decode, []
    log.decode = lambda seq, *rest: read.append(seq) or decode(seq, *rest)
    journal = Journal(log, subject)
    await journal.refresh()
    log.decode = decode
    return journal, len(read)


async def test_a_cold_read_starts_at_the_snapshot_unless_the_folds_version_has_changed(log, monkeypatch):
    subject = subjects.session((await fill(log, SNAPSHOT_EVERY, 1))[0])
    first, everything = await cold(log, subject)
    await first.advance()
    await log.append(subject, QuotesErased(lenders=("session.other",)), Origin(cause="forget"))
    await first.refresh()

    second, read = await cold(log, subject)
    assert (second.state, read) == (first.state, 1)

    monkeypatch.setattr(snapshots, "HEADER", b"fold 0\n")
    third, read = await cold(log, subject)
    assert (third.state, read) == (first.state, everything + 1)


def test_every_state_of_a_recorded_log_comes_back_as_it_was():
    codec, state = snapshots._codec(), State()
    for item in events_file.read(ROOT / "tests/integration/replay/logs/0.1.0.jsonl"):
        state = State() if isinstance(item, str) else evolve(state, item)
        snapshot = Snapshot(state, {})
        assert codec.validate_json(codec.dump_json(snapshot, warnings="error")) == snapshot


@pytest.mark.parametrize("erasure", [SessionForgotten(request=1), QuotesErased(lenders=("session.lender",))])
async def test_a_snapshot_that_an_erasure_has_overtaken_is_taken_back(log, erasure):
    subject = subjects.session((await fill(log, 20, 1))[0])
    journal, _ = await cold(log, subject)
    await log.append(subject, erasure, Origin(cause="forget"))
    await Snapshots(log, subject).save(Snapshot(journal.state, {1: ("session.lender",)}))
    assert await log.blobs.all() == []


async def test_a_snapshot_is_tagged_with_its_lenders_and_is_not_missed_once_erased(log):
    subject = subjects.session((await fill(log, 20, 1))[0])
    journal, everything = await cold(log, subject)
    snapshot = Snapshot(journal.state, {1: ("session.lender",)})
    await Snapshots(log, subject).save(snapshot)
    assert await Snapshots(log, subject).load() == snapshot
    (blob,) = await log.blobs.all()
    assert (blob.owner, blob.lenders) == (subject, ["session.lender"])

    await log.blobs.erase(blob)
    again, read = await cold(log, subject)
    assert (again.state, read) == (journal.state, everything)


async def test_what_a_killed_writer_left_is_erased_and_a_slow_writer_is_spared(log, tmp_path, monkeypatch):
    monkeypatch.setattr(blobs, "WRITE_SECONDS", 3)
    await log.jetstream.publish(f"{blobs.CHUNKS}.killed", b"half a history")
    publish, has_chunks = JetStreamContext.publish, asyncio.Event()

    async def slowly(self, subject, *arguments, **options):
        if subject.startswith(blobs.DESCRIPTIONS):
            has_chunks.set()
            await asyncio.sleep(0.3)
        return await publish(self, subject, *arguments, **options)

    monkeypatch.setattr(JetStreamContext, "publish", slowly)
    writing = asyncio.create_task(log.blobs.put("session.slow", b"a whole history"))
    await has_chunks.wait()
    await log.blobs.erase_unfinished()
    assert await log.blobs.get(await writing) == b"a whole history"
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*.blk"))
    assert (b"half a history" in stored, b"a whole history" in stored) == (False, True)


async def test_a_session_goes_on_from_its_snapshot_and_forget_erases_that(clawbus):
    async with stored_log(clawbus.home.log) as log:
        (key,) = await fill(log, SNAPSHOT_EVERY, 1)
    clawbus.provider.script = lambda request: "A summary." if request.is_summary else "An answer."
    headers = {"x-clawbus-session-key": key}

    async def has_snapshot():
        async with clawbus.log() as log:
            return await log.blobs.bookmarked(subjects.session(key))

    await clawbus.start()
    await until(has_snapshot)
    await clawbus.stop()
    await clawbus.start()
    assert await clawbus.ask("Go on.", headers=headers) == "An answer."
    await clawbus.assert_replays()

    assert (await clawbus.run("forget", key, "--yes")).code == 0
    await clawbus.stop()
    files = [file for file in clawbus.home.log.rglob("*") if file.is_file()]
    assert [file for file in files if b"Three invoices" in file.read_bytes()] == []
