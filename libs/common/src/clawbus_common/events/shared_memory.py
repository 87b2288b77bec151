"""The history of shared memory, and the announcements that give each change its author."""

from typing import Literal

from clawbus_common.events.base import Frozen, Origin

Means = Literal["write", "edit", "command", "background", "hand"]
"""With `background`, a command was running on its own, so the change may as well have been made by hand."""


class SharedMemoryChanged(Frozen):
    """A file of shared memory was created, changed or deleted. Stored on `control.memory`."""

    type: Literal["memory.changed"] = "memory.changed"
    path: str
    """Within the shared folder."""
    change: Literal["created", "changed", "deleted"]
    agent_id: str | None = None
    means: Means
    text: str
    """The lines that went and came, as a unified diff."""
    borrowed: tuple[str, ...] = ()
    """The subjects of the sessions that wrote those lines."""


class SharedWriteAnnounced(Frozen):
    """A tool call is about to run that may change shared memory.

    The runner tells the memory service directly, and stores this on `control.writers` only if that is away.
    """

    type: Literal["memory.write_announced"] = "memory.write_announced"
    id: str
    agent_id: str
    session: str
    """Its subject."""
    origin: Origin
    means: Literal["write", "edit", "command"]
    path: str | None = None
    """Within the shared folder. A command may write anywhere."""


class SharedWritesReceived(Frozen):
    """The memory service has taken over the announcements on `control.writers` up to a sequence."""

    type: Literal["memory.writes_received"] = "memory.writes_received"
    until: int


SharedMemoryEvent = SharedMemoryChanged | SharedWriteAnnounced | SharedWritesReceived
