"""Holds back what a client sends while the gateway restarts its broker to compact the log.

A request that is under way when the broker stops gets no answer, and fails. One that waits loses nothing.
"""

import asyncio
import time
from pathlib import Path

from nats.aio.client import Client

from clawbus_common.bus.log_files import compaction_requested

DRAIN_SECONDS = 0.15
"""The broker runs on for this long after the request, to answer what was sent before it."""
RECONNECT_SECONDS = 0.25
"""The other clients are back this long after the first, so a message for one of them finds it."""
LONGEST_SECONDS = 300


class RestartGate:
    """Notices that a restart has been asked for, and makes callers wait until the broker is back."""

    def __init__(self, client: Client, store: Path) -> None:
        self._client = client
        self._store = store
        self._restart: asyncio.Task[None] | None = None

    async def wait(self) -> None:
        """Waits out a restart, if one has been asked for. Callers go on in the order in which they came."""
        if self._restart is None and compaction_requested(self._store):
            self._restart = asyncio.create_task(self._until_back())
        if self._restart:
            await asyncio.shield(self._restart)

    async def _until_back(self) -> None:
        client, deadline = self._client, time.monotonic() + LONGEST_SECONDS
        before = client.stats["reconnects"]
        while time.monotonic() < deadline and not client.is_closed:
            is_back = client.is_connected and client.stats["reconnects"] != before
            if is_back and not compaction_requested(self._store):
                break
            await asyncio.sleep(0.02)
        await asyncio.sleep(RECONNECT_SECONDS)
        self._restart = None
