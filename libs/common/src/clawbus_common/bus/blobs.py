"""Large bodies and borrowed text, in the object store.

Each blob is owned by one subject and tagged with the sessions whose text it holds, and is erased with any.
"""

import asyncio
import json
import time
from base64 import urlsafe_b64encode
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError
from nats.js.object_store import ObjectStore

from clawbus_common.events.codec import UnreadableEvent

BUCKET = "blobs"
STREAM = f"OBJ_{BUCKET}"
DESCRIPTIONS = f"$O.{BUCKET}.M"
CHUNKS = f"$O.{BUCKET}.C"
BOOKMARKS = f"{CHUNKS}.bookmark"
BARRIER = f"{CHUNKS}.cluster.barrier"

WRITE_SECONDS = 30


class MissingBlob(UnreadableEvent):
    pass


@dataclass(frozen=True)
class Blob:
    info: api.ObjectInfo

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def owner(self) -> str:
        return self.name.partition("/")[0]

    @property
    def lenders(self) -> list[str]:
        return (self.info.description or "").split()

    @property
    def subjects(self) -> tuple[str, str]:
        """Those of its chunks and of its description."""
        return f"{CHUNKS}.{self.info.nuid}", _description_of(self)


class Blobs:
    def __init__(self, jetstream: JetStreamContext, store: ObjectStore, *, replicated: bool) -> None:
        self._jetstream = jetstream
        self._store = store
        self._replicated = replicated

    async def put(self, owner: str, data: bytes, lenders: Sequence[str] = ()) -> str:
        name = f"{owner}/{sha256(data).hexdigest()}"
        try:
            # A description can outlast its chunks, so it proves nothing.
            await self._read(name)
        except MissingBlob:
            await self._store.put(name, data, api.ObjectMeta(name=name, description=" ".join(lenders)))
        return name

    async def get(self, name: str) -> bytes:
        try:
            return await self._read(name)
        except MissingBlob:
            if not self._replicated:
                raise
        # A cluster's new leader answers before it has caught up, but confirms a write only afterwards.
        await self._jetstream.publish(BARRIER, headers={api.Header.ROLLUP: "sub"})
        return await self._read(name)

    async def _read(self, name: str) -> bytes:
        """The client's own `get` takes several times as long, and hangs on chunks that are erased meanwhile."""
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
            raise MissingBlob(f"The log refers to the blob {name}, which is missing.") from None
        data = b"".join(chunks)
        if not name.endswith(sha256(data).hexdigest()):
            raise MissingBlob(f"The log refers to the blob {name}, of which a part is missing.")
        return data

    async def bookmark(self, name: str) -> None:
        """Notes this blob as the one to start from, for its owner. The note is no blob, and is not backed up."""
        await self._jetstream.publish(f"{BOOKMARKS}.{name.partition('/')[0]}", name.encode())

    async def bookmarked(self, owner: str) -> str | None:
        """The blob may have been erased since."""
        try:
            note = await self._jetstream.get_last_msg(STREAM, f"{BOOKMARKS}.{owner}")
        except NotFoundError:
            return None
        return (note.data or b"").decode()

    async def find(self, name: str) -> Blob:
        return Blob(await self._store.get_info(name))

    async def all(self) -> list[Blob]:
        """Hidden ones too."""
        return [
            Blob(api.ObjectInfo.from_response(json.loads(message.data or b"")))
            async for message in self._messages(f"{DESCRIPTIONS}.>")
        ]

    async def hide(self, blob: Blob) -> None:
        """Readers miss it from now on, while `all` still finds it, so an interrupted erasure can go on."""
        hidden = json.dumps(replace(blob.info, deleted=True).as_dict()).encode()
        await self._jetstream.publish(_description_of(blob), hidden, headers={api.Header.ROLLUP: "sub"})

    async def erase(self, blob: Blob) -> None:
        """The object store's own `delete` only purges, which leaves the bytes in the broker's files."""
        await self.hide(blob)
        for subject in blob.subjects:
            await self._overwrite_all(subject)

    async def erase_unfinished(self) -> None:
        """A blob's description is stored last, so a writer that dies leaves chunks that name no owner."""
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
