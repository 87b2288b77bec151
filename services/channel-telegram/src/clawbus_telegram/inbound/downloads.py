"""Fetches a message's files into the object store. One that cannot be had says why."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from clawbus_common.bus.blobs import Blobs
from clawbus_common.events.channel import Attachment
from clawbus_common.text.i18n import tr
from clawbus_telegram.api.failures import CallFailed, Refused, TooLarge
from clawbus_telegram.inbound.content import RemoteFile

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import BotApi

LARGEST_FILE = 20 * 1024 * 1024
TIMEOUT_SECONDS = 90
RETRY_PAUSES = (0.5, 2.0)
# Each is held in memory.
AT_ONCE = 32
# So that one chat's slow album leaves room for the others.
AT_ONCE_IN_A_MESSAGE = 4


class Downloads:
    """Downloads one bot's files, a limited number at a time."""

    def __init__(self, api: "BotApi", blobs: Blobs) -> None:
        self._api = api
        self._blobs = blobs
        self._slots = asyncio.Semaphore(AT_ONCE)

    async def fetch(self, files: Sequence[RemoteFile], owner: str) -> tuple[Attachment, ...]:
        """Stores each file as a blob of the subject `owner`, and returns the attachments."""
        # Each part of an album repeats what the album replies to.
        distinct = dict.fromkeys(files)
        # Two writers of one blob would remove each other's chunks.
        writing = asyncio.Lock()
        share = asyncio.Semaphore(AT_ONCE_IN_A_MESSAGE)
        return tuple(await asyncio.gather(*(self._fetch(file, owner, share, writing) for file in distinct)))

    async def _fetch(
        self, file: RemoteFile, owner: str, share: asyncio.Semaphore, writing: asyncio.Lock
    ) -> Attachment:
        if not file.file_id:
            return file.attachment
        async with share, self._slots:
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    data = await self._download(file.file_id, file.size)
            except TimeoutError:
                problem = tr("the download took more than {seconds} s", seconds=TIMEOUT_SECONDS)
            except TooLarge:
                problem = tr("it is too large: a bot takes files of up to 20 MB")
            except CallFailed as failure:
                problem = tr("the download failed. {error}", error=failure)
            else:
                async with writing:
                    return file.attachment.model_copy(update={"blob": await self._blobs.put(owner, data)})
        return file.attachment.model_copy(update={"problem": problem})

    async def _download(self, file_id: str, size: int) -> bytes:
        if size > LARGEST_FILE:
            raise TooLarge
        for pause in RETRY_PAUSES:
            try:
                return await self._api.download(file_id, LARGEST_FILE)
            except Refused:
                raise
            except CallFailed as failure:
                await asyncio.sleep(failure.retry_after or pause)
        return await self._api.download(file_id, LARGEST_FILE)
