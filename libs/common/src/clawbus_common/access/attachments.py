"""Where the files that come with messages are kept."""

from clawbus_common.text.i18n import translatable

INBOX = "inbox"
ERASED = translatable("it has been erased")


def attached_blobs(event: object) -> list[str]:
    """Returns the names of the blobs that hold an event's attachments, if it has any."""
    return [attachment.blob for attachment in getattr(event, "attachments", ()) if attachment.blob]


def inbox_of(subject: str) -> str:
    """Returns the folder, in its audience's workspace, for a session's files. Erasing finds it by its name."""
    return f"{INBOX}/{subject.removeprefix('session.')[:12]}"
