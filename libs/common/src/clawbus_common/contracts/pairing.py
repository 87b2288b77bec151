"""How the dashboard approves a pairing code: the channel does it, as the one service that writes `state/pairing/`."""

from clawbus_common.access.pairing import Admission
from clawbus_common.bus.rpc import Method
from clawbus_common.events.base import Frozen


class ApprovePairingRequest(Frozen):
    code: str
    as_owner: bool


class PairingApproved(Frozen):
    admission: Admission


def approve_pairing(channel: str) -> Method[ApprovePairingRequest, PairingApproved]:
    """Returns the method that a channel serves for as long as it runs, with or without a bot."""
    return Method(f"channel-{channel}", "approve_pairing", ApprovePairingRequest, PairingApproved)
