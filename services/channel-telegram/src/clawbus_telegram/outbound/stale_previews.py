"""Remembers the previews that stand in groups, so that none outlasts a crash."""

from contextlib import suppress

from nats.js.errors import BucketNotFoundError, NoKeysError
from nats.js.kv import KeyValue

from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Frozen

BUCKET = "telegram-previews"
# After that, Telegram lets no bot delete a message.
KEPT_SECONDS = 48 * 3600


class Posted(Frozen):
    to: Address
    message_id: str

    @property
    def key(self) -> str:
        return f"{subjects.chat(self.to)}.{self.message_id}"


class Leftovers:
    def __init__(self, log: Log) -> None:
        self._log = log

    async def add(self, posted: Posted) -> None:
        with suppress(*BUS_ERRORS):
            await (await self._bucket()).put(posted.key, posted.model_dump_json().encode())

    async def remove(self, posted: Posted) -> None:
        with suppress(*BUS_ERRORS):
            await (await self._bucket()).delete(posted.key)

    async def all(self) -> list[Posted]:
        try:
            bucket = await self._log.jetstream.key_value(BUCKET)
            return [
                Posted.model_validate_json((await bucket.get(key)).value or b"")
                for key in await bucket.keys()
            ]
        except (BucketNotFoundError, NoKeysError):
            return []

    async def _bucket(self) -> KeyValue:
        return await self._log.bucket(BUCKET, KEPT_SECONDS)
