"""Reads a session together with what it inherits through forks."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol

from clawbus_common.events import subjects
from clawbus_common.events.codec import Record
from clawbus_common.events.forks import SessionForked


class Readable(Protocol):
    """The part of the log that reading a history needs."""

    def read(self, subject: str, *, after: int) -> AsyncGenerator[Record]: ...


async def history_of(log: Readable, subject: str) -> AsyncGenerator[Record]:
    """Yields a session's events, preceded by those it inherits, which keep their own subjects. Sequences only rise."""
    async with aclosing(log.read(subject, after=0)) as own:
        first = await anext(own, None)
        if first is None:
            return
        for ancestor, last in await _ancestors(log, first):
            async with aclosing(log.read(ancestor, after=0)) as inherited:
                async for record in inherited:
                    if record.seq > last:
                        break
                    yield _linked(record)
        yield _linked(first)
        async for record in own:
            yield record


async def first_of(log: Readable, subject: str) -> Record | None:
    async with aclosing(log.read(subject, after=0)) as records:
        return await anext(records, None)


async def _ancestors(log: Readable, first: Record) -> list[tuple[str, int]]:
    """Returns the subjects that a fork descends from, the oldest first, each with the last sequence that it
    inherits.
    """
    ancestors: list[tuple[str, int]] = []
    record, last = first, first.seq
    while isinstance(record.event, SessionForked) and (last := min(last, record.event.at)):
        parent = await first_of(log, subjects.session(record.event.parent))
        if parent is None or parent.seq >= record.seq:
            break
        ancestors.append((parent.subject, last))
        record = parent
    return ancestors[::-1]


def _linked(record: Record) -> Record:
    """Links a fork's first event to the cut, so that a missing ancestor shows as a gap like any other."""
    return replace(record, after=record.event.at) if isinstance(record.event, SessionForked) else record
