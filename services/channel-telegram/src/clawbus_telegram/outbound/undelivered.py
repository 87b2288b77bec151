"""Tells the owner when sending an answer has been given up."""

from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.delivery import DeliveryEvent, SendConfirmed, SendRefused
from clawbus_common.runtime.alerts import Alerts


async def mind_outcome(alerts: Alerts, reply: ReplyReady, last: DeliveryEvent) -> None:
    """Takes a reply's last outcome. The owner hears of a chat once, until something has reached it again."""
    to = reply.to
    name = f"undelivered:{to.account}:{to.chat}"
    if isinstance(last, SendConfirmed):
        alerts.end(name)
    # A schedule reports its own failures, and a notice or a stranger's pairing code is no answer.
    elif reply.session_key and (reply.in_reply_to or reply.remarks):
        is_sure = isinstance(last, SendRefused)
        await alerts.tell(
            name,
            en=f"An answer in the Telegram chat {to.chat} {'was not' if is_sure else 'may not have been'} "
            "delivered. `clawbus channels status` says why, and the dashboard still has the answer.",
            zh=f"Telegram 聊天 {to.chat} 中的一条回复{'未能' if is_sure else '可能没有'}送达。"
            "`clawbus channels status` 可以查看原因，控制台里仍能看到这条回复。",
        )
