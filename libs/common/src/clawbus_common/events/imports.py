"""Conversations that were held in another program. They ask for nothing."""

from datetime import datetime
from typing import Literal

from clawbus_common.events.base import Frozen
from clawbus_common.events.session import Image, Outcome, ToolCall


class ImportedMessage(Frozen):
    id: str
    time: datetime
    role: Literal["user", "assistant", "tool", "note", "summary"]
    """A note is for the model, and no person wrote it."""
    text: str
    author: str = ""
    """The sender's id, the model or the tool."""
    name: str = ""
    heading: str = ""
    calls: tuple[ToolCall, ...] = ()
    request: str = ""
    """For a result: the id of its call. Each call is followed by one."""
    outcome: Outcome = "ok"
    images: tuple[Image, ...] = ()
    repeated: bool = False
    """An earlier event has it too."""


class HistoryImported(Frozen):
    """Many messages at once, so that neither writing nor passing over years of them takes long."""

    type: Literal["history.imported"] = "history.imported"
    session_key: str
    agent_id: str
    parent: str | None = None
    messages: tuple[ImportedMessage, ...]
    resumes: bool = False
    """The session goes on from these messages. Otherwise they are there to be read and searched."""
    summary: str | None = None
    """What stands before them when it does."""

    @property
    def new(self) -> list[ImportedMessage]:
        return [message for message in self.messages if not message.repeated]

    @property
    def images(self) -> list[Image]:
        return [image for message in self.messages for image in message.images]
