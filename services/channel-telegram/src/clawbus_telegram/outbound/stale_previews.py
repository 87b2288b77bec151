"""Remembers the previews that stand in groups, so that none outlasts a crash."""

from contextlib import suppress

from clawbus_common.bus.buckets import Bucket
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Frozen

BUCKET = "telegram-previews"
# After that, Telegram lets no bot delete a message.
KEPT_SECONDS = 48 * 3600


class PostedPreview(Frozen):
    """A preview that is a real message in a group, and so has to be deleted."""

    to: Address
    message_id: str

    @property
    def key(self) -> str:
        return f"{subjects.chat(self.to)}.{self.message_id}"


class StalePreviews:
    """The posted previews that are not deleted yet, in a key-value bucket."""

    def __init__(self, log: Log) -> None:
        self._bucket = Bucket(log, BUCKET, KEPT_SECONDS)

    async def add(self, posted: PostedPreview) -> None:
        with suppress(*BUS_ERRORS):
            await self._bucket.put(posted.key, posted.model_dump_json().encode())

    async def remove(self, posted: PostedPreview) -> None:
        with suppress(*BUS_ERRORS):
            await self._bucket.delete(posted.key)

    async def all(self) -> list[PostedPreview]:
        return [PostedPreview.model_validate_json(data) for data in await self._bucket.values()]
