"""Upgrades a stored event to today's format as it is read. The log itself is never rewritten.

Format 1 kept several facts in the spelling of an id, or in Telegram's terms. Only this module knows those spellings.
"""

from typing import Any

Json = dict[str, Any]

MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
"""What upgrading and validating raise for an entry that lacks the shape of its format."""

# Only these fields are followed: others hold JSON from models and callers, which must stay as it is.
NESTED = ("stand_in", "message", "reply", "job", "options", "occasion", "delegation")
ADDRESSES = ("address", "reply_to", "to", "root_chat", "ask_at", "chat")


def upgraded(entry: Json, stored_format: int) -> Json:
    """Changes an entry that has `origin` and `event` in place, and returns it."""
    if stored_format == 1:
        trigger, colon, _ = entry["origin"]["cause"].partition(":")
        if colon and trigger in ("job", "heartbeat", "hook", "rerun"):
            entry["origin"]["trigger"] = trigger
        _from_format_1(entry["event"])
    return entry


def _from_format_1(value: Json) -> None:
    match value:
        case {"type": "message.accepted"}:
            value |= _kind_of_message(value)
        case {"type": "work.began" | "post.requested"}:
            value["message"] = value.pop("letter")
        case {"type": "timer.set"}:
            match value["id"].split(":"):
                case ["work", work, purpose]:
                    value |= {"work": work, "purpose": purpose}
                case _:
                    value["purpose"] = "approval"
        case {"type": "run.started", "job": job} if job.startswith("heartbeat-"):
            value["heartbeat_of"] = job.removeprefix("heartbeat-")
        case {"type": "run.ended"}:
            _from_format_1(value["run"])
        case {"creator": {"sender": str(sender)}}:
            value["creator"]["sender"] = f"telegram:{sender}"
    for name, field in value.items():
        if not isinstance(field, dict):
            continue
        if name in NESTED:
            _from_format_1(field)
        elif name in ADDRESSES and field["channel"] == "telegram" and field["chat"].startswith("-"):
            field["group"] = True


def _kind_of_message(message: Json) -> Json:
    match message:
        case {"report": dict(report)}:
            return {"kind": "report", **report}
        case {"aside": True}:
            return {"kind": "aside"}
        case {"cancels": str()}:
            return {"kind": "cancellation"}
        case {"original": dict()}:
            return {"kind": "rerun"}
        case {"delegation": dict()}:
            return {"kind": "delegated"}
        case {"options": {"occasion": dict()}, "sender": {"id": sender}}:
            return {
                "kind": "scheduled",
                "on_behalf_of": None if sender == "clawbus" else f"telegram:{sender}",
            }
    return {"kind": "user"}
