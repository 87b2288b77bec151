"""Tells the owner of a trouble once, and again only if it has ended in between."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated
from uuid import uuid4

from pydantic import BeforeValidator, Field, TypeAdapter

from clawbus_common.access.session_keys import key_for
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.events.base import Address, Frozen, Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.home.paths import Home
from clawbus_common.home.state_file import StateFile


class Alert(Frozen):
    name: str
    text: str = ""
    """In English, for `doctor`. It is never erased, so it quotes no conversation."""
    details: Mapping[str, str | int] = Field(default_factory=dict)
    """What its teller needs to know when it has ended. `doctor` leaves out those of an `agent` that is gone."""
    listed: bool = True
    """False where `doctor` has a check of its own, which is never out of date."""


def _upgraded(stored: object) -> object:
    """Format 1 stored only the name."""
    return {"name": stored} if isinstance(stored, str) else stored


STORED = TypeAdapter(list[Annotated[Alert, BeforeValidator(_upgraded)]])


def open_alerts(home: Home) -> StateFile[Alert]:
    """Those that the owner has been told of, and that have not ended."""
    return StateFile(home.root / "state" / "troubles.json", STORED)


class Alerts:
    def __init__(self, config: LiveConfig, log: Log) -> None:
        self._config = config
        self._log = log
        self._file = open_alerts(config.home)
        # The trouble may be that nothing can be written.
        self._unsaved: set[str] = set()

    async def tell(
        self,
        name: str,
        text: str = "",
        *,
        en: str = "",
        zh: str = "",
        details: Mapping[str, str | int] | None = None,
        listed: bool = True,
    ) -> None:
        """Sends the owner a notice. Without Telegram, it waits for the next `clawbus chat`."""
        if self._is_open(name):
            return
        config = self._config.current
        agent_id = config.agents.default.id
        chat = config.owners_chat(agent_id) or Address(channel="cli", chat=key_for(agent_id))
        text = text or (zh if config.language == "zh" else en)
        reply = ReplyReady(id=f"{name}:{uuid4().hex}", to=chat, in_reply_to=(), text=text)
        self._unsaved.add(name)
        try:
            await self._log.send_reply(reply, Origin(cause=reply.id), since=await self._log.head())
        except BUS_ERRORS:
            self._unsaved.discard(name)
            return
        with suppress(OSError):
            with self._file.changing() as alerts:
                alerts.append(Alert(name=name, text=en or text, details=details or {}, listed=listed))
            self._unsaved.discard(name)

    def end(self, name: str) -> None:
        """Notes that the trouble is over. This is cheap when it was not open."""
        if self._is_open(name):
            self._unsaved.discard(name)
            with suppress(OSError), self._file.changing() as alerts:
                alerts[:] = [trouble for trouble in alerts if trouble.name != name]

    def open(self) -> list[Alert]:
        return self._file.read()

    def _is_open(self, name: str) -> bool:
        return name in self._unsaved or any(trouble.name == name for trouble in self._file.read())
