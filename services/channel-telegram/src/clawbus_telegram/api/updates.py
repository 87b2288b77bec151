"""Parses Telegram's updates, and keeps whatever can be read of an odd one. Only `bot_api` imports it."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from aiogram import types
from aiogram.types import CallbackQuery
from pydantic import ValidationError

from clawbus_telegram.api.descriptions import describe, links_beside
from clawbus_telegram.formatting import rich_text
from clawbus_telegram.formatting.parts import units

logger = logging.getLogger(__name__)

Json = dict[str, Any]

ODD_SHAPE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Message(types.Message):
    """A message with what was read from its JSON. The words of a rich message are its `text`."""

    reply_to_message: "Message | None" = None
    description: str | None = None
    links: tuple[str, ...] = ()
    is_rich: bool = False
    enclosed: tuple["Message", ...] = ()
    """One for each file among a rich message's blocks."""
    elsewhere: "Message | None" = None
    """What `external_reply` shows of a message in another chat."""


@dataclass(frozen=True)
class Join:
    """Telegram's notice that people have joined a group."""

    chat: str
    people: tuple[str, ...]
    time: datetime


@dataclass(frozen=True)
class Update:
    """One update, with the message or the press of a button that it holds, if it could be read."""

    id: int
    message: Message | None
    press: CallbackQuery | None
    json: Json
    join: Join | None = None


def parse_update(update: Json) -> Update:
    """Parses an update. One that cannot be read holds nothing, so that it can still be confirmed."""
    message = press = join = None
    try:
        join = _join(update)
        if "callback_query" in update:
            press = CallbackQuery.model_validate(update["callback_query"])
        elif "message" in update:
            message = _message(update["message"] | {"edit_date": None})
        elif "edited_message" in update:
            # From here on, this field alone tells an edit.
            fields = update["edited_message"]
            message = _message(fields | {"edit_date": fields.get("edit_date") or fields.get("date")})
    except ODD_SHAPE:
        logger.warning("Skipped Telegram update %s: it cannot be read.", update["update_id"])
    return Update(update["update_id"], message, press, update, join)


def is_member(member: object) -> bool:
    """Whether a `ChatMember` is in its chat. One who is restricted may be or not."""
    match member:
        case {"status": "restricted", "is_member": is_in}:
            return bool(is_in)
        case {"status": status}:
            return status not in ("left", "kicked")
    return False


def _join(update: Json) -> Join | None:
    """Reads a service message of a join, or the `chat_member` update that a bot gets if it is an admin."""
    match update:
        case {"message": {"new_chat_members": people} as notice}:
            pass
        case {"chat_member": {"old_chat_member": old, "new_chat_member": new} as notice}:
            people = [new["user"]] if is_member(new) and not is_member(old) else []
        case _:
            return None
    ids = tuple(str(person["id"]) for person in people)
    return Join(str(notice["chat"]["id"]), ids, datetime.fromtimestamp(notice["date"], UTC))


def _message(given: Json) -> Message:
    fields = {
        name: value for name, value in given.items() if name not in ("rich_message", "reply_to_message")
    }
    envelope = {name: given.get(name) for name in ("message_id", "date", "chat")}
    with suppress(*ODD_SHAPE):
        fields["description"] = describe(given)
    with suppress(*ODD_SHAPE):
        fields["links"] = links_beside(given)
    with suppress(*ODD_SHAPE):
        fields |= _flattened(given["rich_message"], envelope)
    with suppress(*ODD_SHAPE):
        fields["reply_to_message"] = _message(given["reply_to_message"])
    with suppress(*ODD_SHAPE):
        other = given["external_reply"]
        fields["elsewhere"] = _message(other | envelope | {"forward_origin": other["origin"]})
    try:
        return Message.model_validate(fields)
    except ValidationError as error:
        # Such as the fields of a newer Bot API.
        odd = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
    return Message.model_validate({name: value for name, value in fields.items() if name not in odd})


def _flattened(rich: Json, envelope: Json) -> Json:
    """The fields of an ordinary message with the same words, mentions and files."""
    text, entities, enclosed = rich_text.markdown(rich), [], []
    for node in rich_text.nodes(rich):
        match node:
            case {"type": "text_mention", "user": user}:
                entities.append({"type": "text_mention", "offset": 0, "length": 0, "user": user})
            case {"type": "mention", "username": name} if (mention := f"@{name.lstrip('@')}") in text:
                offset = units(text[: text.index(mention)])
                entities.append({"type": "mention", "offset": offset, "length": len(mention)})
            case {"type": kind} if kind in rich_text.MEDIA_BLOCKS:
                enclosed.append(_message(envelope | {kind.removesuffix("_note"): node.get(kind)}))
    return {"text": text, "entities": entities, "enclosed": enclosed, "is_rich": True} if text else {}
