"""Keeps the state of one bot's polling, for `clawbus channels status`, `doctor` and the dashboard."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Literal

from clawbus_common.bus.log import Log
from clawbus_common.contracts.channels import ChannelHealthRequest, Health, health_of
from clawbus_telegram import CHANNEL
from clawbus_telegram.api.failures import Backoff


class PollingHealth(Backoff):
    """A poller's backoff, which also knows whether the bot is connected and why not."""

    def __init__(self, account: str) -> None:
        super().__init__(f"Polling the Telegram account {account!r}")
        self._account = account
        self._health = Health(state="starting", since=datetime.now(UTC))

    @property
    def is_failing(self) -> bool:
        return self._health.state == "failing"

    def named(self, username: str | None) -> None:
        """Records the bot's username, which shows that it is connected."""
        self._health = self._health.model_copy(update={"name": f"@{username}"})
        self._become("connected")

    def failed(self, cause: str, retry_after: float = 0) -> float:
        self._become("failing", cause)
        return super().failed(cause, retry_after)

    def succeeded(self) -> None:
        self._become("connected")
        super().succeeded()

    async def report_during(self, log: Log, polling: Callable[[], Awaitable[None]]) -> None:
        """Runs `polling`, and answers requests for the bot's health until that ends."""

        async def answer(_: ChannelHealthRequest) -> Health:
            return self._health

        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(health_of(CHANNEL, self._account).serve(log, answer))
            await polling()
            answering.cancel()

    def _become(self, state: Literal["connected", "failing"], cause: str | None = None) -> None:
        since = self._health.since if state == self._health.state else datetime.now(UTC)
        self._health = Health(state=state, name=self._health.name, cause=cause, since=since)
