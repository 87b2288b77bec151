"""One active holder of a name, across processes.

A lease is a key that the broker forgets unless its holder keeps writing it. It lives in the broker's
memory, so it adds nothing to the log and is free at once when everything restarts together.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from uuid import uuid4

from nats.js.errors import KeyNotFoundError, KeyWrongLastSequenceError
from nats.js.kv import KeyValue

from clawbus_common.bus.buckets import Bucket
from clawbus_common.bus.cancellation import stop
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.events import subjects

BUCKET = "CLAWBUS_LEASES"
LEASE_SECONDS = 3.0
RENEW_SECONDS = 0.5
ASK_SECONDS = 0.25
ANSWER_SECONDS = 1.0


class Lease:
    """Lets one process at a time run the work that belongs to a name."""

    def __init__(self, log: Log, name: str) -> None:
        self._log = log
        self._key = subjects.token(name)
        self._holder = uuid4().hex.encode()
        self._bucket: KeyValue | None = None

    async def run(self, work: Callable[[], Coroutine[None, None, None]]) -> None:
        """Runs `work` to its end, but only while this process holds the name.

        On losing the name, `work` is cancelled, and called anew once the name is ours again. A frozen
        holder learns of its loss late, so the work must still make its own writes conditional.
        """
        try:
            while True:
                while not await self._claim():
                    await asyncio.sleep(ASK_SECONDS)
                working, renewing = asyncio.create_task(work()), asyncio.create_task(self._renew())
                try:
                    await asyncio.wait([working, renewing], return_when=asyncio.FIRST_COMPLETED)
                    if working.done():
                        return working.result()
                    renewing.result()
                finally:
                    # In this order, so that the name stays ours while the work winds down.
                    try:
                        await stop(working)
                    finally:
                        await stop(renewing)
        finally:
            await self._release()

    async def _renew(self) -> None:
        """Renews the lease, and returns when the name is someone else's or is about to be free for them."""
        renewed = time.monotonic()
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            asked = time.monotonic()
            held = await self._claim()
            if held:
                renewed = asked
            elif held is False or time.monotonic() + RENEW_SECONDS + ANSWER_SECONDS > renewed + LEASE_SECONDS:
                return

    async def _claim(self) -> bool | None:
        """Takes or renews the lease. `None` when the broker does not answer."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                bucket = self._bucket = self._bucket or await self._open_bucket()
                try:
                    entry = await bucket.get(self._key)
                except KeyNotFoundError:
                    await bucket.create(self._key, self._holder)
                    return True
                if entry.value == self._holder:
                    await bucket.update(self._key, self._holder, last=entry.revision)
                return entry.value == self._holder
        except KeyWrongLastSequenceError:
            return False
        except BUS_ERRORS:
            # A broker that restarted has no bucket any more.
            self._bucket = None
            return None

    async def _open_bucket(self) -> KeyValue:
        return await Bucket(self._log, BUCKET, LEASE_SECONDS, in_memory=True).open()

    async def _release(self) -> None:
        if self._bucket:
            with suppress(*BUS_ERRORS):
                async with asyncio.timeout(ANSWER_SECONDS):
                    entry = await self._bucket.get(self._key)
                    if entry.value == self._holder:
                        await self._bucket.delete(self._key, last=entry.revision)
