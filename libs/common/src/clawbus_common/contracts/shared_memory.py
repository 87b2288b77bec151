"""How a runner tells the memory service who may be writing to shared memory."""

from clawbus_common.bus.rpc import Method
from clawbus_common.contracts.memory import Nothing
from clawbus_common.events.shared_memory import SharedWriteAnnounced

ANNOUNCE_WRITE = Method("memory", "announce_write", SharedWriteAnnounced, Nothing)
"""Records the changes made so far, and credits later ones to the announced call for as long as it runs."""


def running_subject(write: SharedWriteAnnounced) -> str:
    """Returns the subject on which the runner answers until the call ends, or the runner dies."""
    return f"ping.writer.{write.id}"
