"""What a runner does with a request that is delivered to it, perhaps not for the first time."""

from typing import Literal

from clawbus_common.events.exits import ExitAwaited
from clawbus_common.events.session import TurnEnded
from clawbus_common.events.steering import ReplyRequested, TimerSet
from clawbus_common.events.work import PostRequested
from clawbus_common.text.i18n import translate
from clawbus_runner.core.state import Pending

MOST_TRIES = 3

RecoveryAction = Literal["perform", "retry", "last_try", "abandon", "outcome_unknown", "leave"]


def recovery_action(pending: Pending, delivery: int) -> RecoveryAction:
    """Says what to do with an open request on its `delivery`th delivery."""
    if pending.started_on is not None:
        return "outcome_unknown" if delivery > pending.started_on else "leave"
    # A reply is never given up on, since it is how the user learns of a failure. A wait always comes back.
    if delivery == 1 or isinstance(
        pending.request, TurnEnded | ReplyRequested | PostRequested | TimerSet | ExitAwaited
    ):
        return "perform"
    if pending.tries >= MOST_TRIES:
        return "abandon"
    return "last_try" if pending.tries + 1 == MOST_TRIES else "retry"


def crash_notice(language: str) -> str:
    """Words for the user that a message was given up on."""
    return translate(
        language,
        "I set this message aside: working on it crashed {tries} times. "
        "The gateway's output may say why. You can send your next message.",
        tries=MOST_TRIES,
    )
