"""What changes the history that a model sees. The log itself keeps everything."""

from typing import Literal

from clawbus_common.events.base import Frozen
from clawbus_common.events.session import Image


class NoteAdded(Frozen):
    """A message from Clawbus to the model. A turn has at most one of each kind at a time."""

    type: Literal["note.added"] = "note.added"
    kind: Literal["skill", "recall", "flush", "pipeline", "files", "speech"]
    text: str
    images: tuple[Image, ...] = ()
    saved: tuple[str, ...] = ()
    """The paths at which the attachments that it tells of were saved."""
    notice: str | None = None
    """For the user, before the turn's answer: what could not be read."""
    borrowed: tuple[str, ...] = ()
    """The subjects of other sessions whose text this holds."""


class FlushEnded(Frozen):
    """The silent steps in which the agent saved its notes leave the history."""

    type: Literal["flush.ended"] = "flush.ended"


class ResultsPruned(Frozen):
    type: Literal["results.pruned"] = "results.pruned"
    before: int
    """The first event whose place in the history is spared."""
    cleared: bool
    """Long results are gone altogether, and not just cut in the middle."""


class Compacted(Frozen):
    """`text` takes the place of the earlier history, but for the running turn's own messages."""

    type: Literal["history.compacted"] = "history.compacted"
    text: str
    first_kept: int | None = None
