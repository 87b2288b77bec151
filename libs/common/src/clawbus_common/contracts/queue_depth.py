"""How many messages wait in a session, which only its fold knows."""

from clawbus_common.bus.rpc import Method
from clawbus_common.events.base import Frozen


class QueueDepthRequest(Frozen):
    subject: str


class QueueDepth(Frozen):
    count: int


WAITING = Method("agent-runner", "waiting", QueueDepthRequest, QueueDepth)
