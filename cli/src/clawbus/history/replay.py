"""Replays a session with its sub-agents, the whole log or an exported file, and reports on each session."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from contextlib import closing
from datetime import tzinfo
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

from clawbus.history import events_file, timeline
from clawbus.history.reading import family
from clawbus.output import harmless, print_json
from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.codec import Record, UnreadableEvent
from clawbus_common.events.forgetting import SessionForgotten
from clawbus_common.events.forks import SessionForked
from clawbus_common.history.lineage import history_of
from clawbus_common.history.spilling import scratch_database
from clawbus_common.text.i18n import tr
from clawbus_runner.public import new_replay

if TYPE_CHECKING:
    from clawbus_runner.public import Replay


async def replay_family(log: Log, key: str, zone: tzinfo | None) -> AsyncGenerator["Replay"]:
    """Replays a session and its sub-agents. With a zone, prints the timeline too."""
    async for member, records in family(log, key):
        if zone:
            _print_heading(member)
        replay = await _replayed(records, zone)
        replay.key = member
        yield replay


async def replay_all(log: Log) -> AsyncGenerator["Replay"]:
    """Sorts the events by session on disk, so that one session at a time is in memory."""
    with closing(scratch_database("events (seq INTEGER PRIMARY KEY, subject TEXT, data BLOB)")) as scratch:
        async for stored in log.read_stored(subjects.ALL_SESSIONS):
            scratch.execute("INSERT INTO events VALUES (?, ?, ?)", stored)
        scratch.execute("CREATE INDEX by_session ON events (subject, seq)")
        rows = scratch.execute("SELECT * FROM events ORDER BY subject, seq")
        for subject, own in groupby(rows, itemgetter(1)):
            replay = await _replayed(_with_inherited(log, own), None)
            replay.key = replay.key or subject
            if replay.events or replay.damage:
                yield replay


async def _with_inherited(log: Log, rows: Iterable[tuple[int, str, bytes]]) -> AsyncGenerator[Record]:
    for row in rows:
        record = await log.decode(*row)
        if type(record.event) is SessionForked:
            async for each in history_of(log, record.subject):
                yield each
            return
        yield record


async def replay_file(path: Path, zone: tzinfo | None) -> AsyncGenerator["Replay"]:
    """Replays each session of an exported file. With a zone, prints the timeline too."""
    replay = None
    try:
        for item in events_file.read(path):
            if isinstance(item, str):
                if replay:
                    yield replay
                replay, key = new_replay(item), item
                if zone:
                    _print_heading(key)
            elif replay:
                replay = _add(replay, item, zone)
                replay.key = key
    except UnreadableEvent as error:
        replay = replay or new_replay(str(path))
        replay.damage = replay.damage or str(error)
    if replay:
        yield replay


async def _replayed(records: AsyncIterable[Record], zone: tzinfo | None) -> "Replay":
    replay = new_replay()
    try:
        async for record in records:
            replay = _add(replay, record, zone)
    except UnreadableEvent as error:
        replay.damage = replay.damage or str(error)
    return replay


def _add(replay: "Replay", record: Record, zone: tzinfo | None) -> "Replay":
    if zone:
        timeline.print_step(record, zone)
    if type(record.event) is SessionForgotten:
        return new_replay(forgotten=record)
    replay.add(record)
    return replay


def _print_heading(key: str) -> None:
    print(harmless(f"== {key}"))


async def report(replays: AsyncIterable["Replay"], *, strict: bool, as_json: bool) -> bool:
    """Prints the verdicts after any timelines, and says whether all sessions passed."""
    passed, results, verdicts = True, [], []
    async for replay in replays:
        passed = passed and not (replay.damage or (strict and replay.difference))
        if as_json:
            results.append(
                {
                    name: getattr(replay, name)
                    for name in ("key", "events", "damage", "difference", "redacted")
                }
            )
        else:
            verdicts.append(_verdict(replay))
    if as_json:
        print_json(results)
    else:
        print(harmless("\n".join(verdicts)) or tr("There are no sessions yet."))
    return passed


def _verdict(replay: "Replay") -> str:
    key, difference = replay.key, indent(replay.difference or "", "    ")
    if replay.damage:
        verdict = tr("{key}: the log is NOT intact. {damage}", key=key, damage=replay.damage)
        return (
            tr(
                "{verdict}\n  Before that, today's code differs.\n{difference}",
                verdict=verdict,
                difference=difference,
            )
            if difference
            else verdict
        )
    today = (
        tr("Today's code DIFFERS.\n{difference}", difference=difference)
        if difference
        else tr("Today's code decides and prompts the same.")
    )
    if replay.redacted:
        return tr(
            "{key}: {events} events ({redacted} redacted), and the log is intact. {today}",
            key=key,
            events=replay.events,
            redacted=replay.redacted,
            today=today,
        )
    return tr(
        "{key}: {events} events, and the log is intact. {today}", key=key, events=replay.events, today=today
    )
