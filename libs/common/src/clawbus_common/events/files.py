"""The files that go with a turn's answer."""

from typing import Literal

from clawbus_common.events.base import Frozen
from clawbus_common.events.channel import SentFile


class FilesRequested(Frozen):
    """Asks for the answer's files to be read, and put where their recipient can get them."""

    type: Literal["files.requested"] = "files.requested"
    id: str
    paths: tuple[str, ...]
    """As the model named them. With none, those that the work has plainly made are meant."""
    as_voice: bool = False


class FilesCollected(Frozen):
    type: Literal["files.collected"] = "files.collected"
    request: str
    files: tuple[SentFile, ...] = ()
    """For a person."""
    handed_over: tuple[str, ...] = ()
    """For another session, by the paths at which that opens them."""
    receipts: tuple[str, ...] = ()
    """For a voice device: a sentence for each file, on where it has been saved."""
    unsent: tuple[str, ...] = ()
    """A sentence for each file that could not be sent."""
