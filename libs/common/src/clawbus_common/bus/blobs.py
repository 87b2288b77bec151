"""Large bodies and borrowed text, in the object store.

Each blob is owned by one subject and tagged with the sessions whose text it holds, and is erased with any.
"""

import asyncio
import json
import time
from base64 import urlsafe_b64encode
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256

from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError
from nats.js.object_store import ObjectStore

from clawbus_common.bus.client import BUS_ERRORS, BusClient
from clawbus_common.events.codec import UnreadableEvent
from clawbus_common.text.i18n import tr

BUCKET = "blobs"
STREAM = f"OBJ_{BUCKET}"
DESCRIPTIONS = f"$O.{BUCKET}.M"
CHUNKS = f"$O.{BUCKET}.C"
BOOKMARKS = f"{CHUNKS}.bookmark"
BARRIER = f"{CHUNKS}.cluster.barrier"

WRITE_SECONDS = 30


class MissingBlob(UnreadableEvent):
    """A blob, or a part of one, is erased or lost."""


@dataclass(frozen=True)
class Blob:
    """A stored blob's description, without its bytes."""

    info: api.ObjectInfo

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def owner(self) -> str:
        """The subject whose event or snapshot it holds."""
        return self.name.partition("/")[0]

    @property
    def lenders(self) -> list[str]:
        """The other sessions whose text it holds."""
        return (self.info.description or "").split()

    @property
    def subjects(self) -> tuple[str, str]:
        """The subjects of its chunks and of its description."""
        return f"{CHUNKS}.{self.info.nuid}", _description_of(self)


class Blobs:
    """Stores, reads and erases blobs. A blob's name is its owner and the SHA-256 of its bytes."""

    def __init__(self, client: BusClient, store: ObjectStore, *, replicated: bool) -> None:
        self._client = client
        self._jetstream = client.jetstream()
        self._store = client.guard(store)
        self._replicated = replicated

    async def put(self, owner: str, data: bytes, lenders: Sequence[str] = ()) -> str:
        """Stores bytes unless they are there already, and returns the blob's name."""
        name = f"{owner}/{sha256(data).hexdigest()}"
        try:
            # A description can outlast its chunks, so it proves nothing.
            await self._read(name)
        except MissingBlob:
            await self._write(name, data, api.ObjectMeta(name=name, description=" ".join(lenders)))
        return name

    async def _write(self, name: str, data: bytes, meta: api.ObjectMeta) -> None:
        """Stores the chunks, once more if the broker restarted meanwhile: a planned restart waits for no upload."""
        reconnects = self._client.reconnects
        try:
            await self._store.put(name, data, meta)
        except BUS_ERRORS:
            await self._client.wait_for_restart()
            if self._client.reconnects == reconnects:
                raise
            await self._store.put(name, data, meta)

    async def get(self, name: str) -> bytes:
        """Returns a blob's bytes. Raises `MissingBlob`."""
        try:
            return await self._read(name)
        except MissingBlob:
            if not self._replicated:
                raise
        # A cluster's new leader answers before it has caught up, but confirms a write only afterwards.
        await self.write_barrier()
        return await self._read(name)

    async def write_barrier(self) -> None:
        """Writes an empty message, which becomes the newest in the blobs' stream."""
        await self._jetstream.publish(BARRIER, headers={api.Header.ROLLUP: "sub"})

    async def _read(self, name: str) -> bytes:
        """Reads a blob chunk by chunk.

        nats-py's `get` takes several times as long, and hangs on chunks that are erased meanwhile.
        """
        chunks, after = list[bytes](), 0
        try:
            info = await self._store.get_info(name)
            subject = f"{CHUNKS}.{info.nuid}"
            for left in range(info.chunks or 0, 0, -1):
                # The broker finds a subject's last message without a search, and most blobs are one chunk.
                chunk = await (
                    self._jetstream.get_last_msg(STREAM, subject)
                    if left == 1
                    else self._jetstream.get_msg(STREAM, after + 1, subject, next=True)
                )
                chunks.append(chunk.data or b"")
                after = chunk.seq or 0
        except NotFoundError:
            raise MissingBlob(tr("The log refers to the blob {name}, which is missing.", name=name)) from None
        data = b"".join(chunks)
        if not name.endswith(sha256(data).hexdigest()):
            raise MissingBlob(tr("The log refers to the blob {name}, of which a part is missing.", name=name))
        return data

    async def bookmark(self, name: str) -> None:
        """Notes this blob as the one to start from, for its owner. The note is no blob, and is not backed up."""
        await self._jetstream.publish(f"{BOOKMARKS}.{name.partition('/')[0]}", name.encode())

    async def bookmarked(self, owner: str) -> str | None:
        """Returns the name of the owner's bookmarked blob, which may have been erased since."""
        try:
            note = await self._jetstream.get_last_msg(STREAM, f"{BOOKMARKS}.{owner}")
        except NotFoundError:
            return None
        return (note.data or b"").decode()

    async def clear_bookmarks(self) -> None:
        await self._jetstream.purge_stream(STREAM, subject=f"{BOOKMARKS}.>")

    async def find(self, name: str) -> Blob:
        return Blob(await self._store.get_info(name))

    async def all(self) -> list[Blob]:
        """Lists every blob, hidden ones too."""
        return [
            Blob(api.ObjectInfo.from_response(json.loads(message.data or b"")))
            async for message in self._messages(f"{DESCRIPTIONS}.>")
        ]

    async def hide(self, blob: Blob) -> None:
        """Makes readers miss a blob, while `all` still finds it, so that an interrupted erasure can go on."""
        hidden = json.dumps(replace(blob.info, deleted=True).as_dict()).encode()
        await self._jetstream.publish(_description_of(blob), hidden, headers={api.Header.ROLLUP: "sub"})

    async def erase(self, blob: Blob) -> None:
        """Overwrites a blob on disk. The object store's `delete` only purges, which leaves the bytes there."""
        await self.hide(blob)
        for subject in blob.subjects:
            await self._overwrite_all(subject)

    async def erase_named(self, name: str) -> None:
        """Erases the blob with this name, if it is there."""
        with suppress(NotFoundError):
            await self.erase(await self.find(name))

    async def erase_unfinished(self) -> None:
        """Erases the chunks that a dead writer left. A description is stored last, so they name no owner."""
        stream = await self._jetstream.stream_info(STREAM, subjects_filter=f"{CHUNKS}.*")
        unnamed = set(stream.state.subjects or ())
        # Those of a writer that is still at work get their description meanwhile.
        deadline = time.monotonic() + WRITE_SECONDS
        while True:
            is_late = time.monotonic() >= deadline
            unnamed -= {f"{CHUNKS}.{blob.info.nuid}" for blob in await self.all()}
            unnamed = {each for each in unnamed if await anext(self._messages(each), None)}
            if is_late or not unnamed:
                break
            await asyncio.sleep(1)
        for subject in unnamed:
            await self._overwrite_all(subject)

    async def _overwrite_all(self, subject: str) -> None:
        async for message in self._messages(subject):
            await overwrite(self._jetstream, STREAM, message.seq or 0)

    async def _messages(self, subject: str) -> AsyncIterator[api.RawStreamMsg]:
        after = 0
        while True:
            try:
                message = await self._jetstream.get_msg(STREAM, after + 1, subject, next=True)
            except NotFoundError:
                return
            after = message.seq or 0
            yield message


async def is_stored(jetstream: JetStreamContext, stream: str, seq: int) -> bool:
    try:
        await jetstream.get_msg(stream, seq)
    except NotFoundError:
        return False
    return True


async def overwrite(jetstream: JetStreamContext, stream: str, seq: int) -> None:
    """Deletes a message, whose bytes the broker overwrites. One that is gone already is no error."""
    try:
        await jetstream.delete_msg(stream, seq)
    except APIError:
        # The broker has several ways to say that, and uses one of them for real failures too.
        if await is_stored(jetstream, stream, seq):
            raise


def _description_of(blob: Blob) -> str:
    return f"{DESCRIPTIONS}.{urlsafe_b64encode(blob.name.encode()).decode()}"
