"""Work that a terminal hands over, and whose files are delivered whether or not it waits."""

from typing import Literal

from clawbus_common.events.base import Frozen
from clawbus_common.events.channel import MessageReceived
from clawbus_common.text.i18n import Language


class TaskStarted(Frozen):
    """On `control.task.*`. Asks for the message to be answered, and for what comes of it to be delivered."""

    type: Literal["task.started"] = "task.started"
    id: str
    """Also the id of its message."""
    message: MessageReceived
    folder: str | None = None
    for_guest: bool = False
    """Its caller is not the owner, whose folders these are."""
    language: Language


class TaskFinished(Frozen):
    type: Literal["task.finished"] = "task.finished"
    id: str
    receipt: str
    failed: bool
    files: tuple[str, ...] = ()
    borrowed: tuple[str, ...] = ()
    """The subjects of other sessions whose text the receipt holds."""


class TaskListed(Frozen):
    """On `control.caller.*`, whose last event names that caller's latest task."""

    type: Literal["task.listed"] = "task.listed"
    id: str


TaskEvent = TaskStarted | TaskFinished | TaskListed
