"""Puts the files that an answer names into the form that its channel takes."""

from pathlib import PurePath

from clawbus_common.access.device_chats import DEVICE_CHANNEL
from clawbus_common.events.channel import TASK_CHANNEL, TERMINAL_CHANNEL, FileKind, ReplyReady
from clawbus_common.text.i18n import translate

LARGEST_PHOTO = 10_000_000
TEXT_CHANNELS = (TERMINAL_CHANNEL, "http")
"""They carry only text, for the owner, who can open the gateway's files."""
SERVICE_CHANNELS = (TASK_CHANNEL, "run")
"""One of our services takes the answer, and delivers its `files` itself."""


def is_for_chat(channel: str) -> bool:
    """Whether a channel's files go to a chat in the end."""
    return channel not in (*TEXT_CHANNELS, TASK_CHANNEL, DEVICE_CHANNEL)


def as_delivered(reply: ReplyReady, language: str) -> list[ReplyReady]:
    """Returns the replies to put on `out.*`, in order. A chat gets the text, and then each file."""
    if not reply.files or reply.to.channel in SERVICE_CHANNELS:
        return [reply]
    if reply.to.channel in TEXT_CHANNELS:
        lines = (translate(language, "File: {path}", path=_as_code(file.path)) for file in reply.files)
        return [reply.model_copy(update={"text": "\n\n".join(filter(None, (reply.text, *lines)))})]
    each_file = (
        ReplyReady(
            id=f"{reply.id}:{index}",
            to=reply.to,
            in_reply_to=(),
            text="",
            file=file.model_copy(update={"name": PurePath(file.name).name}),
            session_key=reply.session_key,
            borrowed=reply.borrowed,
        )
        for index, file in enumerate(reply.files)
    )
    return [reply.model_copy(update={"files": ()}), *each_file]


def _as_code(path: str | None) -> str:
    """Keeps a Markdown reader from taking a path's underscores for emphasis."""
    return f"`{path}`"


def kind_of(name: str, size: int, *, as_voice: bool) -> FileKind:
    """Says how a chat is to show a file."""
    match PurePath(name).suffix.lower():
        case ".ogg" | ".oga" | ".opus":
            return "voice"
        case ".mp3" | ".m4a":
            return "voice" if as_voice else "audio"
        case ".jpg" | ".jpeg" | ".png" | ".webp" if size <= LARGEST_PHOTO:
            return "photo"
        case ".mp4":
            return "video"
    return "document"
