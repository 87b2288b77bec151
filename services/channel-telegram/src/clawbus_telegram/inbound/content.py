"""What a Telegram message says and carries, in words for a model."""

import mimetypes
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from clawbus_common.events.channel import Attachment
from clawbus_common.text.i18n import tr
from clawbus_common.text.slash_commands import command_in, takes_attachments
from clawbus_telegram.formatting.rich_text import quotation

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import Message, User

PICTURE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp", "image/bmp", "image/tiff")

# An animation has a `document` too, so it comes first. With each: what to call it, and its usual file name.
MEDIA = {
    "photo": ("a photo", "photo.jpg"),
    "sticker": ("a sticker", "sticker.webp"),
    "voice": ("a voice message", "voice.ogg"),
    "audio": ("an audio file", "audio.mp3"),
    "animation": ("an animation", "animation.mp4"),
    "video": ("a video", "video.mp4"),
    "video_note": ("a video message", "video.mp4"),
    "document": ("a file", "file"),
}

# Telegram's own notices: someone joined, a topic was made, a message was pinned. They ask for no answer.
NOTICE = re.compile(
    "chat_member|chat_title|chat_photo|chat_created|chat_background|chat_owner|migrate_|pinned_|forum_topic"
    "|video_chat|auto_delete|boost_|giveaway_c|write_access|connected_website|proximity_|price_changed"
    "|checklist_tasks|poll_option|suggested_post|community_chat|managed_bot"
)


@dataclass(frozen=True)
class RemoteFile:
    """A file that Telegram still holds. Without `file_id`, the attachment says why it cannot be had."""

    attachment: Attachment
    file_id: str | None = None
    size: int = 0


def text_of(message: "Message") -> str | None:
    """Returns what a message says, or `None` if it asks for no answer.

    Forwarded and edited text starts with a mark, so it is no command.
    """
    if message.edit_date:
        # A live location is edited each time that it moves.
        words = _words(message)
        return f"[edited an earlier message, which now reads]\n{words}" if words else None
    if NOTICE.search(_type(message)):
        return None
    if origin := message.forward_origin:
        return f"[forwarded from {_author(origin)}]\n{quotation(_body(message))}"
    if command_in(message.text or message.caption or ""):
        return _words(message)
    return _body(message)


def quoted_in(message: "Message", me: "User") -> str | None:
    """Returns what a message replies to, as a quotation with its author."""
    if earlier := _replied_to(message):
        author = "you" if _is_from(earlier, me) else _author(earlier.forward_origin or earlier)
        tasks = earlier.checklist.tasks if earlier.checklist else ()
        task = next((task.text for task in tasks if task.id == message.reply_to_checklist_task_id), None)
        text = (message.quote and message.quote.text) or task or _body(earlier)
    elif story := message.reply_to_story:
        author, text = _author(story), "[a story, which bots cannot open]"
    else:
        return None
    return f"[in reply to {author}]\n{quotation(text)}"


def files_in(message: "Message", me: "User") -> list[RemoteFile]:
    """Lists a message's files and those of the message that it replies to, which is how a group shows a bot one."""
    if message.edit_date or not takes_attachments(command_in(text_of(message) or "")):
        return []
    earlier = _replied_to(message)
    shown = _files(earlier) if earlier and not _is_from(earlier, me) else []
    if not (message.text or _description(message)):
        problem = tr("this kind of Telegram message is not supported")
        return [*shown, RemoteFile(Attachment(kind="file", name=_type(message), problem=problem))]
    return [*shown, *_files(message)]


def _files(message: "Message") -> list[RemoteFile]:
    return list(filter(None, map(_file, (message, *message.enclosed))))


def _file(message: "Message") -> RemoteFile | None:
    field = next((name for name in MEDIA if getattr(message, name)), None)
    if field is None:
        return None
    media, name = getattr(message, field), MEDIA[field][1]
    if field == "photo":
        media = max(media, key=lambda size: size.width * size.height)
    elif field == "sticker" and (media.is_animated or media.is_video) and not (media := media.thumbnail):
        return None
    name = getattr(media, "file_name", None) or name
    media_type = getattr(media, "mime_type", None) or mimetypes.guess_type(name)[0] or ""
    kind: Literal["picture", "voice", "file"] = "file"
    if field in ("photo", "sticker") or media_type in PICTURE_TYPES:
        kind = "picture"
    elif field in ("voice", "audio"):
        kind = "voice"
    attachment = Attachment(
        kind=kind,
        name=name,
        media_type=media_type or "application/octet-stream",
        seconds=getattr(media, "duration", None),
    )
    return RemoteFile(attachment, media.file_id, media.file_size or 0)


def _body(message: "Message") -> str:
    sent = "" if message.text else f"[sent {_description(message) or 'something that cannot be read'}]"
    return "\n".join(filter(None, (_words(message), sent, *message.links)))


def _words(message: "Message") -> str:
    """Returns a message's text or caption, with the addresses that its links hide. Entities count in UTF-16
    units.
    """
    units = (message.text or message.caption or "").encode("utf-16-le", "surrogatepass")
    links = [e for e in message.entities or message.caption_entities or () if e.type == "text_link"]
    for end, url in sorted(((2 * (link.offset + link.length), link.url) for link in links), reverse=True):
        units = units[:end] + f" ({url})".encode("utf-16-le", "replace") + units[end:]
    return units.decode("utf-16-le", "surrogatepass")


def _description(message: "Message") -> str | None:
    kinds = (called for field, (called, _) in MEDIA.items() if getattr(message, field))
    return message.description or next(kinds, None)


def _type(message: "Message") -> str:
    return str(getattr(message.content_type, "value", message.content_type))


def _replied_to(message: "Message") -> "Message | None":
    # Every message in a topic counts as a reply to the notice that opened the topic.
    earlier = message.reply_to_message
    return earlier if earlier and not NOTICE.search(_type(earlier)) else message.elsewhere


def _is_from(message: "Message", me: "User") -> bool:
    return bool(message.from_user and message.from_user.id == me.id)


def _author(source: Any) -> str:
    """Returns the name of whoever wrote a message, or is the origin of a forwarded one."""
    fields = ("sender_chat", "sender_user", "from_user", "sender_user_name", "chat")
    who = next((found for field in fields if (found := getattr(source, field, None))), "")
    name = who if isinstance(who, str) else who.full_name
    return " ".join(name.replace("]", " ").split()) or "someone"
