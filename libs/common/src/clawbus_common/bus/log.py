"""The event log: one JetStream stream, appended to conditionally and read in order."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import nats.errors
from cachetools import LRUCache
from nats.aio.client import Client
from nats.js import api
from nats.js.errors import APIError, BucketNotFoundError, NotFoundError

from clawbus_common.bus.batches import StoredEvent, read_in_batches
from clawbus_common.bus.blobs import BUCKET, Blobs, MissingBlob, is_stored, overwrite
from clawbus_common.bus.client import BUS_ERRORS as BUS_ERRORS
from clawbus_common.bus.client import BusClient, BusMessage
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import Envelope, Event, Offloaded, Record, decode, encode
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.provenance import lenders_of, stand_in_for
from clawbus_common.events.session import ModelRequested
from clawbus_common.text.redaction import Redactor

LARGEST_INLINE_EVENT = 64 * 1024
INERT = "Clawbus-Inert"
"""The header of an event that asks for nothing, which a consumer need not even read."""
WRONG_LAST_SEQUENCE = {10071, 10164}

# Fetching events one by one beats making a consumer for about this many.
SHORT_TAIL = 8
STORING_SECONDS = 0.05


class Conflict(Exception):
    """Someone else appended to the subject first."""


class Behind(nats.errors.Error):
    """A server answered from a copy that lacks the latest events, as while a cluster changes its leader."""

    def __str__(self) -> str:
        return "nats: the server that answered is behind the log"


class Log:
    """Appends events to the stream and reads them back. Secrets are removed, and large events go to `blobs`."""

    def __init__(
        self, client: BusClient, blobs: Blobs, replicas: int, redactor: Callable[[], Redactor]
    ) -> None:
        self.client = client
        self.jetstream = client.jetstream()
        self.blobs = blobs
        self.replicas = replicas
        self.on_append: Callable[[Event], None] | None = None
        """Is told of each event that this client has stored."""
        self.on_stored: Callable[[int], None] = lambda _: None
        """Is told of that event's sequence."""
        self._redactor = redactor
        self._last_replies: LRUCache[str, int] = LRUCache(1024)
        self._newest_seen: LRUCache[str, int] = LRUCache(8192)
        """By subject, in a cluster. Erasing always leaves a later event, so a subject's head never falls."""

    @classmethod
    async def open(
        cls,
        connection: Client,
        replicas: int,
        redactor: Callable[[], Redactor],
        own_store: Path | None = None,
    ) -> Self:
        """Opens the stream and the object store, and makes them if they are missing."""
        client = BusClient(connection, own_store)
        jetstream = client.jetstream()
        try:
            stream = await jetstream.stream_info(subjects.STREAM)
        except NotFoundError:
            stream = await jetstream.add_stream(
                name=subjects.STREAM, subjects=subjects.STORED, num_replicas=replicas
            )
        try:
            store = await jetstream.object_store(BUCKET)
        except BucketNotFoundError:
            store = await jetstream.create_object_store(BUCKET, replicas=replicas)
        copies = stream.config.num_replicas or 1
        return cls(client, Blobs(client, store, replicated=copies > 1), copies, redactor)

    async def append(
        self,
        subject: str,
        event: Event,
        origin: Origin,
        *,
        after: int | None = None,
        key: str | None = None,
        lenders: tuple[str, ...] = (),
        time: datetime | None = None,
    ) -> Record:
        """Stores an event and returns it as a reader will find it.

        With `after`, raises `Conflict` unless that is the sequence of the subject's last event (0 for none).
        With `key`, the broker drops a repeat that comes within two minutes. Never give both: a repeat
        would pass for a win.
        `lenders` are sessions whose text the event repeats, beyond those in its own `borrowed` field.
        `time` is when it happened, if not now.
        """
        data = self._encode(event, origin, after, time)
        stored = decode(data, "a new event")
        assert not isinstance(stored.event, Offloaded)
        lenders = tuple(dict.fromkeys((*lenders_of(event), *lenders)))
        pointer = None
        if lenders or len(data) > LARGEST_INLINE_EVENT:
            pointer = Offloaded(
                blob=await self.blobs.put(subject, data, lenders),
                lenders=lenders,
                stand_in=stand_in_for(stored.event) if lenders else None,
            )
            data = encode(stored.model_copy(update={"event": pointer}))
        headers: dict[str, str] = {INERT: "1"} if isinstance(event, HistoryImported) else {}
        if after is not None:
            headers[api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE] = str(after)
        if key is not None:
            headers[api.Header.MSG_ID] = subjects.token(f"{subject} {key}")
        try:
            ack = await self.jetstream.publish(subject, data, headers=headers or None)
        except APIError as error:
            if error.err_code in WRONG_LAST_SEQUENCE:
                await self._erase_unused_blob(pointer)
                raise Conflict(subject) from None
            raise
        if ack.duplicate:
            await self._erase_unused_blob(pointer)
        elif self.on_append:
            self.on_append(event)
        self._note_seen(subject, ack.seq)
        self.on_stored(ack.seq)
        return _record(ack.seq, subject, stored, pointer)

    def _note_seen(self, subject: str, seq: int) -> None:
        if self.replicas > 1 and seq > self._newest_seen.get(subject, 0):
            self._newest_seen[subject] = seq

    async def _erase_unused_blob(self, pointer: Offloaded | None) -> None:
        """Erases the body of an event that was not stored, which would outlast the erasure of its session."""
        if pointer:
            await self.blobs.erase_named(pointer.blob)

    def as_stored(self, event: Event) -> Event | Offloaded:
        """Returns the event as a reader would find it, with its secrets gone."""
        return decode(self._encode(event, Origin(cause=""), None), "a new event").event

    def _encode(self, event: Event, origin: Origin, after: int | None, time: datetime | None = None) -> bytes:
        data = encode(Envelope(time=time or datetime.now(UTC), origin=origin, after=after, event=event))
        # A request holds only what the log already has, and its digest must stay true.
        return data if isinstance(event, ModelRequested) else self._redactor().json(data)

    async def send_reply(self, reply: ReplyReady, origin: Origin, *, since: int) -> None:
        """Puts a reply on `out.*` unless it is there already. `since` is the event that asked for it."""
        subject = subjects.outbound(reply.to)
        guess: int | None = self._last_replies.get(subject)
        while True:
            head = await self.head(subject) if guess is None else guess
            guess = None
            if head > since:
                later = [record.event async for record in self.read(subject, after=since)]
                if any(isinstance(event, ReplyReady) and event.id == reply.id for event in later):
                    return
            with suppress(Conflict):
                self._last_replies[subject] = (await self.append(subject, reply, origin, after=head)).seq
                return

    async def head(self, subject: str = subjects.EVERYTHING) -> int:
        """Returns the sequence of the subject's last event, or 0."""
        if subject == subjects.EVERYTHING:
            return (await self.jetstream.stream_info(subjects.STREAM)).state.last_seq
        newest = await self._newest(subject)
        return newest.seq if newest else 0

    async def holds(self, seq: int) -> bool:
        """Whether the event with this sequence is still stored."""
        if self.replicas > 1 and await self.head() < seq:
            raise Behind
        return await is_stored(self.jetstream, subjects.STREAM, seq)

    async def get(self, subject: str, seq: int) -> Record | None:
        """Returns the event with this sequence, unless it is erased or belongs to another subject."""
        with suppress(NotFoundError):
            raw = await self.jetstream.get_msg(subjects.STREAM, seq)
            if raw.subject == subject:
                return await self.decode(seq, subject, raw.data or b"")
        return None

    async def next_seq(self, subject: str, start: int) -> int | None:
        """Returns the sequence of the subject's first event at or after `start`."""
        with suppress(NotFoundError):
            return (await self.jetstream.get_msg(subjects.STREAM, start, subject, next=True)).seq
        return None

    async def erase(self, seq: int) -> None:
        """Deletes an event and has the broker overwrite its bytes. One that is gone already is no error."""
        await overwrite(self.jetstream, subjects.STREAM, seq)

    async def last(self, subject: str) -> Record | None:
        """Returns the subject's last event."""
        newest = await self._newest(subject)
        return await self.decode(*newest) if newest else None

    async def _newest(self, subject: str) -> StoredEvent | None:
        seen, newest = self._newest_seen.get(subject, 0), None
        with suppress(NotFoundError):
            raw = await self.jetstream.get_msg(subjects.STREAM, subject=subject)
            newest = StoredEvent(raw.seq or 0, subject, raw.data or b"")
        if (newest.seq if newest else 0) < seen:
            raise Behind
        return newest

    async def read(self, subject: str, *, after: int = 0) -> AsyncGenerator[Record]:
        """Yields the events that are there now, in order. The subject may have wildcards."""
        async with aclosing(self.read_stored(subject, after=after)) as entries:
            async for stored in entries:
                yield await self.decode(*stored)

    async def read_stored(self, subject: str, *, after: int = 0) -> AsyncGenerator[StoredEvent]:
        """Like `read`, but leaves the events undecoded."""
        # A broker finds a subject's last event at once, but seeks the next one in every later file.
        is_single = not (subject.endswith(">") or "*" in subject)
        end = await self.head(subject) if is_single else None
        while end is None or after < end:
            for _ in range(SHORT_TAIL):
                try:
                    raw = await self.jetstream.get_msg(subjects.STREAM, after + 1, subject, next=True)
                except NotFoundError:
                    if is_single and self.replicas > 1:
                        raise Behind from None
                    return
                after = raw.seq or 0
                yield StoredEvent(after, raw.subject or subject, raw.data or b"")
                if end and after >= end:
                    return
            end = end or await self.head()
            async with aclosing(read_in_batches(self.client, subject, after)) as entries:
                async for stored in entries:
                    after = stored.seq
                    yield stored

    async def changes(self, subject: str, at_least_every: float) -> AsyncGenerator[None]:
        """Yields at once, and then when the subject may have a new event."""
        heard = asyncio.Event()

        async def hear(_: BusMessage) -> None:
            heard.set()

        async with self.client.subscribed(subject, hear):
            while True:
                yield
                with suppress(TimeoutError):
                    async with asyncio.timeout(at_least_every):
                        await heard.wait()
                    heard.clear()
                    # A subscriber hears of an event just before it is stored.
                    await asyncio.sleep(STORING_SECONDS)

    async def follow(self, subject: str, *, after: int = 0, pause: float = 0.2) -> AsyncGenerator[Record]:
        """Like `read`, but goes on for ever, through restarts of the broker too."""
        while True:
            with suppress(*BUS_ERRORS):
                async for record in self.read(subject, after=after):
                    after = record.seq
                    yield record
            await asyncio.sleep(pause)

    async def decode(self, seq: int, subject: str, data: bytes) -> Record:
        """Turns stored bytes into a record, fetching its blob. If that is erased, the event's stand-in is used."""
        self._note_seen(subject, seq)
        envelope = decode(data, f"event {seq}")
        if not isinstance(pointer := envelope.event, Offloaded):
            return _record(seq, subject, envelope, None)
        try:
            body = await self.blobs.get(pointer.blob)
        except MissingBlob:
            if pointer.stand_in is None:
                raise
            envelope = envelope.model_copy(update={"event": pointer.stand_in})
            return replace(_record(seq, subject, envelope, pointer), redacted=True)
        return _record(seq, subject, decode(body, f"the body of event {seq}"), pointer)


def _record(seq: int, subject: str, envelope: Envelope, pointer: Offloaded | None) -> Record:
    assert not isinstance(envelope.event, Offloaded)
    blob, lenders = (pointer.blob, pointer.lenders) if pointer else (None, ())
    return Record(seq, subject, envelope.time, envelope.origin, envelope.after, envelope.event, blob, lenders)
