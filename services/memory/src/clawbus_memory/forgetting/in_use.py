"""Tells a session that is idle from one that is only waiting."""

import asyncio
from datetime import UTC, datetime

from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.delivery import SendDeferred, SendStarted
from clawbus_common.home.command_folder import commands_folder, commands_in
from clawbus_common.home.paths import Home
from clawbus_memory.forgetting.inventory import SessionInventory


async def is_waiting(home: Home, log: Log, subject: str, session: SessionInventory, since: datetime) -> bool:
    """Says whether a session waits for an approval, a model, a tool, an agent, a command or a delivery."""
    now = datetime.now(UTC)
    if session.in_turn or any(deadline > now for deadline in session.awaited.values()):
        return True
    commands = commands_folder(home.run, subject)
    if await asyncio.to_thread(lambda: any(command.running for command in commands_in(commands))):
        return True
    for chat in session.chats:
        if last := await log.last(subjects.delivery(chat)):
            match last.event:
                case SendStarted() if last.time >= since:
                    return True
                case SendDeferred(until=until) if until >= since:
                    return True
    return False
