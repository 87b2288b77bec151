"""How `forget` reaches the group messages that a channel keeps until the group's next turn."""

from clawbus_common.bus.rpc import Method
from clawbus_common.events.base import Address, Frozen


class EraseOverheardRequest(Frozen):
    group: Address
    """A group or one of its topics, by any id that the group has had."""


class OverheardErased(Frozen):
    """The text is off the disk."""


def erase_overheard(channel: str) -> Method[EraseOverheardRequest, OverheardErased]:
    """Returns the method that a channel serves for as long as it runs, with or without a bot."""
    return Method(f"channel-{channel}", "erase_overheard", EraseOverheardRequest, OverheardErased)
