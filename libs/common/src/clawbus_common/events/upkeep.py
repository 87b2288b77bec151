"""Events about the consumers of the log."""

from typing import Literal

from clawbus_common.events.base import Frozen


class ConsumerWoken(Frozen):
    """Asks for nothing. Only logs of release 0.1 hold it."""

    type: Literal["consumer.nudged"] = "consumer.nudged"


class MessagesRouted(Frozen):
    """Every inbound message up to this sequence is in its session, or was refused."""

    type: Literal["messages.routed"] = "messages.routed"
    until: int
