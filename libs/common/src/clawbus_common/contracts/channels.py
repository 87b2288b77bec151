"""What a channel tells `clawbus channels status`."""

from datetime import datetime
from typing import Literal

from clawbus_common.bus.rpc import Method
from clawbus_common.events import subjects
from clawbus_common.events.base import Frozen


class ChannelHealthRequest(Frozen):
    pass


class Health(Frozen):
    state: Literal["starting", "connected", "failing", "stopped", "disabled"]
    name: str | None = None
    """What people call the bot, such as `@claw_bot`."""
    cause: str | None = None
    since: datetime | None = None


def health_of(channel: str, account: str) -> Method[ChannelHealthRequest, Health]:
    """Returns the method that gives one account's health, which only the process that receives for it knows."""
    return Method(f"channel-{channel}", f"health.{subjects.token(account)}", ChannelHealthRequest, Health)
