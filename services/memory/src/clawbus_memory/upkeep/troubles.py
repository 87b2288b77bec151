"""Tells the owner of a trouble once, and again only if it has ended in between."""

from contextlib import suppress
from uuid import uuid4

from pydantic import TypeAdapter

from clawbus_common.config.live import LiveConfig
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.log import BUS_ERRORS, Log
from clawbus_common.session_keys import key_for
from clawbus_common.state_file import StateFile

NAMES = TypeAdapter(list[str])


class Troubles:
    def __init__(self, config: LiveConfig, log: Log) -> None:
        self._config = config
        self._log = log
        self._file = StateFile(config.home.root / "state" / "troubles.json", NAMES)
        self._told = set(self._file.read())

    async def tell(self, name: str, *, en: str, zh: str) -> None:
        """Without Telegram, it waits for the next `clawbus chat`."""
        if name in self._told:
            return
        config = self._config.current
        agent_id = config.agents.default.id
        chat = config.owners_chat(agent_id) or Address(channel="cli", chat=key_for(agent_id))
        text = zh if config.language == "zh" else en
        reply = ReplyReady(id=f"{name}:{uuid4().hex}", to=chat, in_reply_to=(), text=text)
        with suppress(*BUS_ERRORS):
            await self._log.send_reply(reply, Origin(cause=reply.id), since=await self._log.head())
            self._told.add(name)
            self._save()

    def end(self, name: str) -> None:
        if name in self._told:
            self._told.remove(name)
            self._save()

    def _save(self) -> None:
        # The trouble may be that nothing can be written.
        with suppress(OSError), self._file.changing() as names:
            names[:] = sorted(self._told)
