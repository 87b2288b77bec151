"""The aiogram adapter's calls that show something in a chat. Only `bot_api` imports it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

from aiogram import methods
from aiogram.types import (
    BotCommand,
    BufferedInputFile,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    ReplyParameters,
)

from clawbus_common.events.base import Address
from clawbus_common.events.channel import SentFile
from clawbus_telegram.api.failures import Refused
from clawbus_telegram.formatting.parts import LONGEST_CAPTION, LONGEST_MESSAGE, MessageText

Call = Callable[[methods.TelegramMethod[Any], int], Awaitable[Any]]
Buttons = Sequence[Mapping[str, str]]
"""Rows of labels, each with the data that a press sends."""

NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
SLOWEST_UPLOAD_BYTES_A_SECOND = 50_000
UPLOADS: dict[str, Callable[..., methods.TelegramMethod[Any]]] = {
    "photo": methods.SendPhoto,
    "voice": methods.SendVoice,
    "audio": methods.SendAudio,
    "video": methods.SendVideo,
    "document": methods.SendDocument,
}


class BotOutput:
    """Sends, edits and deletes a bot's messages. Each call that makes a message returns its id."""

    def __init__(self, call: Call) -> None:
        self._call = call

    async def text(
        self,
        to: Address,
        text: MessageText,
        *,
        link_preview: bool,
        buttons: Buttons,
        quoting: str | None,
        quiet: bool,
    ) -> str:
        rows = [
            [InlineKeyboardButton(text=label, callback_data=data) for label, data in row.items()]
            for row in buttons
        ]
        return await self._formatted(
            methods.SendMessage,
            text,
            **_destination(to, quoting),
            disable_notification=quiet or None,
            link_preview_options=None if link_preview else NO_PREVIEW,
            reply_markup=InlineKeyboardMarkup(inline_keyboard=rows) if rows else None,
        )

    async def file(self, to: Address, file: SentFile, data: bytes, caption: MessageText | None) -> str:
        """Uploads a file as its own kind, or as a document if Telegram refuses that."""

        async def upload(kind: str) -> str:
            return await self._formatted(
                UPLOADS[kind],
                caption,
                field="caption",
                seconds=len(data) // SLOWEST_UPLOAD_BYTES_A_SECOND,
                **{kind: BufferedInputFile(data, file.name)},
                **_destination(to),
            )

        try:
            return await upload(file.kind)
        except Refused as refusal:
            # Such as a very tall screenshot, or voice for someone who has turned voice messages off.
            if file.kind == "document" or refusal.status != HTTPStatus.BAD_REQUEST:
                raise
        return await upload("document")

    async def silently(self, to: Address, text: MessageText) -> str:
        """Sends a text with no notification and no preview of its links."""
        # For a link's preview, Telegram would fetch each address that a tool was given.
        return await self._formatted(
            methods.SendMessage,
            text,
            **_destination(to),
            disable_notification=True,
            link_preview_options=NO_PREVIEW,
        )

    async def edit(self, to: Address, message_id: str, text: MessageText) -> None:
        try:
            await self._formatted(
                methods.EditMessageText,
                text,
                chat_id=to.chat,
                message_id=int(message_id),
                link_preview_options=NO_PREVIEW,
            )
        except Refused as refusal:
            if "message is not modified" not in refusal.description:
                raise

    async def delete(self, to: Address, message_id: str) -> None:
        await self._call(methods.DeleteMessage(chat_id=to.chat, message_id=int(message_id)), 0)

    async def draft(self, to: Address, draft_id: int, text: MessageText) -> None:
        """Shows a text that Telegram does not keep. A later draft with the same id replaces it."""
        await self._formatted(methods.SendMessageDraft, text, **_destination(to), draft_id=draft_id)

    async def typing(self, to: Address) -> None:
        await self._call(methods.SendChatAction(**_destination(to), action="typing"), 0)

    async def answer_press(self, press_id: str, alert: str | None = None) -> None:
        """Ends a pressed button's spinner, and shows `alert` to whoever pressed it."""
        answer = methods.AnswerCallbackQuery(callback_query_id=press_id, text=alert, show_alert=bool(alert))
        await self._call(answer, 0)

    async def remove_buttons(self, to: Address, message_id: int) -> None:
        await self._call(methods.EditMessageReplyMarkup(chat_id=to.chat, message_id=message_id), 0)

    async def set_menu(self, commands: Mapping[str, str], language: str | None) -> None:
        """Sets the commands for people whose app has this language, or with `None` for everyone else."""
        menu = [BotCommand(command=name, description=text) for name, text in commands.items()]
        await self._call(methods.SetMyCommands(commands=menu, language_code=language), 0)

    async def _formatted(
        self,
        method: Callable[..., methods.TelegramMethod[Any]],
        text: MessageText | None,
        /,
        *,
        field: str = "text",
        seconds: int = 0,
        **options: Any,
    ) -> str:
        """Calls a method with a text as HTML, and again as plain text if Telegram refuses the markup."""
        if text and text.html:
            try:
                marked_up = method(**options, **{field: text.html}, parse_mode="HTML")
                return _id_of(await self._call(marked_up, seconds))
            except Refused as refusal:
                if "entit" not in refusal.description.lower():
                    raise
        plain = text and text.plain(LONGEST_CAPTION if field == "caption" else LONGEST_MESSAGE)
        return _id_of(await self._call(method(**options, **{field: plain}), seconds))


def _destination(to: Address, quoting: str | None = None) -> dict[str, Any]:
    fields: dict[str, Any] = {"chat_id": to.chat, "message_thread_id": int(to.thread) if to.thread else None}
    if quoting:
        fields["reply_parameters"] = ReplyParameters(
            message_id=int(quoting), allow_sending_without_reply=True
        )
    return fields


def _id_of(sent: object) -> str:
    return str(sent.get("message_id", "")) if isinstance(sent, dict) else ""
