"""Describes, for a model, the kinds of message that are neither text nor a file.

It reads the JSON, since aiogram refuses a poll or a checklist whose fields differ from those of its own version
of the Bot API.
"""

from typing import Any


def describe(fields: dict[str, Any]) -> str | None:
    """What a message holds, to follow the word "sent". It also takes an `external_reply`."""
    match fields:
        case {"venue": {"location": place} as venue}:
            return _listed("a location", venue.get("title"), venue.get("address"), _coordinates(place))
        case {"location": place}:
            return _listed("a location", _coordinates(place))
        case {"contact": contact}:
            name = " ".join(filter(None, (contact.get("first_name"), contact.get("last_name"))))
            return _listed("a contact", name, contact.get("phone_number"), contact.get("vcard"))
        case {"poll": poll}:
            options = " / ".join(option["text"] for option in poll["options"])
            question = f"{poll['question']} ({options})"
            return _listed("a poll", question, poll.get("description"), poll.get("explanation"))
        case {"checklist": checklist}:
            return "\n".join([f"a checklist: {checklist['title']}", *map(_task, checklist["tasks"])])
        case {"dice": dice}:
            return f"a roll of {dice['emoji']}: {dice['value']}"
        case {"game": game}:
            return _listed("a game", game.get("title"), game.get("description"), game.get("text"))
        case {"invoice": invoice}:
            amount = f"{invoice['total_amount']} in the smallest unit of {invoice['currency']}"
            return _listed("an invoice", invoice.get("title"), invoice.get("description"), amount)
        case {"giveaway": giveaway} | {"giveaway_winners": giveaway}:
            return _listed("a giveaway", giveaway.get("prize_description"))
        case {"web_app_data": sent}:
            return _listed("data from a Mini App", sent.get("button_text"), sent.get("data"))
        case {"story": _}:
            return "a story, which bots cannot open"
        case {"paid_media": _}:
            return "paid media, which bots cannot open"
        case {"sticker": sticker}:
            return f"a sticker {sticker.get('emoji', '')}".strip()
        case {"audio": audio}:
            return _listed("an audio file", audio.get("performer"), audio.get("title"))
    return None


def links_beside(fields: dict[str, Any]) -> list[str]:
    """The addresses that a message shows outside its text: on buttons, or as a preview alone."""
    rows = fields.get("reply_markup", {}).get("inline_keyboard", [])
    links = [
        f"[button: {button['text']} ({button['url']})]" for row in rows for button in row if "url" in button
    ]
    preview = fields.get("link_preview_options", {}).get("url")
    shown = [fields.get("text", ""), *(entity.get("url", "") for entity in fields.get("entities", []))]
    is_hidden = preview and not any(preview.partition("://")[2].rstrip("/") in text for text in shown)
    return [f"[preview of {preview}]", *links] if is_hidden else links


def _listed(kind: str, *details: str | None) -> str:
    return ": ".join(filter(None, (kind, ", ".join(filter(None, details)))))


def _coordinates(place: dict[str, Any]) -> str:
    return f"latitude {place['latitude']}, longitude {place['longitude']}"


def _task(task: dict[str, Any]) -> str:
    return f"- [{'x' if task.get('completion_date') else ' '}] {task['text']}"
