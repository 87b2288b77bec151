"""When a session starts afresh by itself."""

from datetime import datetime, timedelta

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.channels import Reset
from clawbus_common.events.channel import MessageReceived


def reset_before(config: Config, message: MessageReceived, now: datetime) -> datetime | None:
    """Returns the time that a session must have been written to since, or else it starts afresh."""
    rule = _rule(config, message)
    if rule.mode == "none" or message.continues:
        return None
    limits = [now - timedelta(minutes=rule.idle_minutes)] if rule.idle_minutes else []
    if rule.mode == "daily" or (rule.mode is None and "at_hour" in rule.model_fields_set):
        local = now.astimezone(config.timezone)
        today = local.replace(hour=rule.at_hour, minute=0, second=0, microsecond=0)
        limits.append(today if today <= local else today - timedelta(days=1))
    return max(limits, default=None)


def _rule(config: Config, message: MessageReceived) -> Reset:
    session, by_type = config.session, config.session.reset_by_type
    if message.chat_kind == "direct":
        typed = by_type.get("direct") or by_type.get("dm")
    else:
        typed = (by_type.get("thread") if message.address.thread else None) or by_type.get("group")
    return session.reset_by_channel.get(message.address.channel) or typed or session.reset
