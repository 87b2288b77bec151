"""Tells the owner of a problem once, and again only if it has ended in between.

Each open alert is a file of its own in `state/alerts/`, which only the service that raised it writes. They are
files because `doctor` reads them while nothing runs, and because the problem may be the bus itself.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated
from uuid import uuid4

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from clawbus_common.access.session_keys import key_for
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.schema import Config
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Frozen, Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.home import durable
from clawbus_common.home.paths import Home
from clawbus_common.home.state_file import StateFile


class Alert(Frozen):
    """A problem that the owner has been told of, and that has not ended."""

    name: str
    text: str = ""
    """As it was told, for `doctor` and the dashboard. It is never erased, so it quotes no conversation."""
    details: Mapping[str, str | int] = Field(default_factory=dict)
    """What its service needs to know when it has ended. `doctor` leaves out those of an `agent` that is gone."""
    listed: bool = True
    """False where `doctor` has a check of its own, which is never out of date."""
    told_at: float = 0
    """In seconds since the epoch. It only orders the list."""


def _upgraded(stored: object) -> object:
    """Reads an entry of the oldest format, which stored only the name."""
    return {"name": stored} if isinstance(stored, str) else stored


_OLD_LIST = TypeAdapter(list[Annotated[Alert, BeforeValidator(_upgraded)]])


class AlertFiles:
    """The open alerts of a home."""

    def __init__(self, home: Home) -> None:
        self._folder = home.root / "state" / "alerts"
        self._old_list = StateFile(home.root / "state" / "troubles.json", _OLD_LIST)

    def read(self) -> list[Alert]:
        """Returns them all, the oldest first."""
        alerts = {alert.name: alert for alert in self._old_list.read()}
        for path in self._folder.glob("*.json"):
            with suppress(FileNotFoundError, ValidationError):
                alert = Alert.model_validate_json(path.read_bytes())
                alerts[alert.name] = alert
        return sorted(alerts.values(), key=lambda alert: alert.told_at)

    def has(self, name: str) -> bool:
        return self._path(name).exists()

    def save(self, alert: Alert) -> None:
        durable.make_folder(self._folder.parent, 0o700)
        durable.make_folder(self._folder, 0o700)
        durable.write(self._path(alert.name), alert.model_dump_json())

    def remove(self, name: str) -> None:
        durable.remove(self._path(name))

    def migrate(self) -> None:
        """Splits the first release's one list, `state/troubles.json`, into a file for each alert."""
        if self._old_list.path.exists():
            with self._old_list.changing() as alerts:
                for position, alert in enumerate(alerts):
                    self.save(alert.model_copy(update={"told_at": float(position)}))
                alerts.clear()

    def _path(self, name: str) -> Path:
        return self._folder / f"{subjects.token(name)}.json"


def open_alerts(home: Home) -> AlertFiles:
    return AlertFiles(home)


def owners_address(config: Config) -> Address:
    """Returns where the owner is told things unasked: their private chat, or else the terminal."""
    agent_id = config.agents.default.id
    return config.owners_chat(agent_id) or Address(channel="cli", chat=key_for(agent_id))


class Alerts:
    """Raises and ends a service's alerts, each known by a name."""

    def __init__(self, config: LiveConfig, log: Log) -> None:
        self._config = config
        self._log = log
        self._files = open_alerts(config.home)
        # The problem may be that nothing can be written.
        self._unsaved: set[str] = set()
        with suppress(OSError):
            self._files.migrate()

    async def tell(
        self,
        name: str,
        text: str,
        *,
        details: Mapping[str, str | int] | None = None,
        listed: bool = True,
    ) -> None:
        """Sends the owner a notice, unless the alert is open. Without Telegram, it waits for `clawbus chat`."""
        if name in self._unsaved or self._files.has(name):
            return
        chat = owners_address(self._config.current)
        reply = ReplyReady(id=f"{name}:{uuid4().hex}", to=chat, in_reply_to=(), text=text)
        self._unsaved.add(name)
        try:
            await self._log.send_reply(reply, Origin(cause=reply.id), since=await self._log.head())
        except BUS_ERRORS:
            self._unsaved.discard(name)
            return
        with suppress(OSError):
            self._files.save(
                Alert(name=name, text=text, details=details or {}, listed=listed, told_at=time.time())
            )
            self._unsaved.discard(name)

    def end(self, name: str) -> None:
        """Notes that the problem is over. This is cheap when it was not open."""
        self._unsaved.discard(name)
        with suppress(OSError):
            self._files.remove(name)

    def open(self) -> list[Alert]:
        """Returns the open alerts of every service."""
        return self._files.read()
