"""Gives a session its own copies of a message's files."""

from collections.abc import Sequence

from clawbus_common.access.attachments import ERASED
from clawbus_common.bus.blobs import Blobs, MissingBlob
from clawbus_common.events.channel import Attachment
from clawbus_common.text.i18n import tr


async def copies_for(owner: str, attachments: Sequence[Attachment], blobs: Blobs) -> tuple[Attachment, ...]:
    """Copies each attachment's blob to the subject `owner`, since a blob is erased with its subject."""
    copies = []
    for attachment in attachments:
        try:
            blob = attachment.blob and await blobs.put(owner, await blobs.get(attachment.blob))
            copies.append(attachment.model_copy(update={"blob": blob}))
        except MissingBlob:
            copies.append(attachment.model_copy(update={"blob": None, "problem": tr(ERASED)}))
    return tuple(copies)
