"""Key-value buckets, for what is only about the present and so does not belong in the log."""

from contextlib import suppress

from nats.js import api
from nats.js.errors import BucketNotFoundError, KeyNotFoundError, NoKeysError
from nats.js.kv import KeyValue

from clawbus_common.bus.log import Log


class Bucket:
    """A bucket whose entries expire after `ttl` seconds. It has as many copies as the log, and is made on first use."""

    def __init__(self, log: Log, name: str, ttl: float, *, in_memory: bool = False) -> None:
        self._log = log
        self._name = name
        self._ttl = ttl
        self._storage = api.StorageType.MEMORY if in_memory else api.StorageType.FILE

    async def put(self, key: str, value: bytes) -> None:
        await (await self.open()).put(key, value)

    async def delete(self, key: str) -> None:
        await (await self.open()).delete(key)

    async def values(self) -> list[bytes]:
        """Returns the value of every key, and makes no bucket where there is none."""
        values = []
        with suppress(BucketNotFoundError, NoKeysError):
            bucket = self._log.client.guard(await self._log.jetstream.key_value(self._name))
            for key in await bucket.keys():
                with suppress(KeyNotFoundError):
                    values.append((await bucket.get(key)).value or b"")
        return values

    async def open(self) -> KeyValue:
        """Returns nats-py's own interface to the bucket, which also has conditional writes."""
        jetstream = self._log.jetstream
        try:
            bucket = await jetstream.key_value(self._name)
        except BucketNotFoundError:
            bucket = await jetstream.create_key_value(
                bucket=self._name, ttl=self._ttl, storage=self._storage, replicas=self._log.replicas
            )
        return self._log.client.guard(bucket)
