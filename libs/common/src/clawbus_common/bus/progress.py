"""What a turn is doing right now, for whoever watches its chat. None of it is stored."""

from contextlib import suppress
from typing import Literal

from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Frozen, Origin


class Progress(Frozen):
    """One update of a running turn: streamed text or a status line."""

    to: Address
    cause: str
    kind: Literal["step", "text", "remark", "note"]
    """`step`: a model call begins, so drop the draft. `text`: more of the draft. `note`: a status line.

    `remark`: the step has ended in tool calls, and this is all of its text, which stays.
    """
    text: str = ""
    key: str = ""
    """A note replaces the earlier one with this key."""
    done: bool = False
    """No later note has this key."""
    delay: bool = False
    """The note says why the answer is late, so it is for those who see no tools too."""
    provisional: bool = False
    """The reply will not be this step's text as it stands, even if the step calls no tool."""
    private: bool = False
    """The turn is the owner's, so a group may see it only while that is their own."""

    async def publish(self, log: Log, origin: Origin | None = None) -> None:
        """Sends the update of a turn with this origin to whoever watches now. A broker that is away is no error."""
        update = self.model_copy(update={"private": True}) if origin and origin.audience == OWNER else self
        with suppress(*BUS_ERRORS):
            await log.client.publish(subjects.live(self.to), update.model_dump_json().encode())
