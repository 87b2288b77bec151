"""Waiting for the end of a background command. An end that wakes the agent is a message, `CommandExit`."""

from typing import Literal

from clawbus_common.events.base import Frozen
from clawbus_common.events.channel import BackgroundCommand


class ExitAwaited(Frozen):
    """Asks to be told when a command has ended. Like a timer, it holds no worker meanwhile."""

    type: Literal["exit.awaited"] = "exit.awaited"
    id: str
    command: BackgroundCommand


class ExitIgnored(Frozen):
    """The command has ended in a way that wakes nobody, such as by being killed."""

    type: Literal["exit.ignored"] = "exit.ignored"
    request: str
