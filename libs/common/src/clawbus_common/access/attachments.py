"""Where the files that come with messages are kept."""

from collections.abc import Sequence

from clawbus_common.bus.blobs import Blobs, MissingBlob
from clawbus_common.events.channel import Attachment

INBOX = "inbox"
ERASED = "it has been erased"


async def copies_for(owner: str, attachments: Sequence[Attachment], blobs: Blobs) -> tuple[Attachment, ...]:
    """A blob is erased with the subject that owns it, so each subject needs its own."""
    copies = []
    for attachment in attachments:
        try:
            blob = attachment.blob and await blobs.put(owner, await blobs.get(attachment.blob))
            copies.append(attachment.model_copy(update={"blob": blob}))
        except MissingBlob:
            copies.append(attachment.model_copy(update={"blob": None, "problem": ERASED}))
    return tuple(copies)


def attached_blobs(event: object) -> list[str]:
    return [attachment.blob for attachment in getattr(event, "attachments", ()) if attachment.blob]


def inbox_of(subject: str) -> str:
    """A session's folder in its audience's workspace. The name lets erasing find it."""
    return f"{INBOX}/{subject.removeprefix('session.')[:12]}"
