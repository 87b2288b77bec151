"""Tells the owner when sending an answer has been given up."""

from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.delivery import DeliveryEvent, SendConfirmed, SendRefused
from clawbus_common.runtime.alerts import Alerts
from clawbus_common.text.i18n import tr


async def report_outcome(alerts: Alerts, reply: ReplyReady, last: DeliveryEvent) -> None:
    """Alerts the owner if a reply's last send failed: once for a chat, until something has reached it again."""
    to = reply.to
    name = f"undelivered:{to.account}:{to.chat}"
    if isinstance(last, SendConfirmed):
        alerts.end(name)
    # A schedule reports its own failures, and a notice or a stranger's pairing code is no answer.
    elif reply.session_key and (reply.in_reply_to or reply.remarks):
        if isinstance(last, SendRefused):
            text = tr(
                "An answer in the Telegram chat {chat} was not delivered. "
                "`clawbus channels status` says why, and the dashboard still has the answer.",
                chat=to.chat,
            )
        else:
            text = tr(
                "An answer in the Telegram chat {chat} may not have been delivered. "
                "`clawbus channels status` says why, and the dashboard still has the answer.",
                chat=to.chat,
            )
        await alerts.tell(name, text)
