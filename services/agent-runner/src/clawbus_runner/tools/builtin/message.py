"""`message`: says something on Telegram without ending the turn."""

import asyncio
from pathlib import PurePath
from typing import Literal

from pydantic import AliasChoices, Field
from pydantic.json_schema import SkipJsonSchema

from clawbus_common.access import own_groups
from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.events import subjects
from clawbus_common.events.base import Address
from clawbus_common.events.channel import ReplyReady, SentFile
from clawbus_common.runtime.reply_files import kind_of
from clawbus_runner.tools.builtin.folder_permission import folder_permission
from clawbus_runner.tools.tool import Arguments, Permission, Scope, Tool, ToolContext, ToolError

LARGEST_FILE = 50_000_000


class MessageArguments(Arguments):
    message: str = Field(default="", validation_alias=AliasChoices("message", "text", "caption"))
    target: str | None = Field(
        default=None, validation_alias=AliasChoices("target", "to"), description="Chat id, or id:topic:N"
    )
    action: SkipJsonSchema[Literal["send"]] = "send"
    channel: SkipJsonSchema[Literal["telegram"]] = "telegram"
    account_id: SkipJsonSchema[str | None] = None
    thread_id: SkipJsonSchema[str | None] = None
    media: str | None = Field(
        default=None, validation_alias=AliasChoices("media", "path", "filePath"), description="File path"
    )
    as_voice: bool = False
    as_document: SkipJsonSchema[bool] = Field(
        default=False, validation_alias=AliasChoices("asDocument", "forceDocument")
    )


def _default_chat(scope: Scope) -> Address | None:
    if scope.reply_to.channel == "telegram":
        return scope.reply_to
    return scope.config.current.owners_chat(scope.agent.id) if scope.audience.kind == "owner" else None


def _recipient(arguments: MessageArguments, context: ToolContext) -> Address:
    here = _default_chat(context)
    assert here
    chat = (arguments.target or here.chat).lower().removeprefix("telegram:").removeprefix("tg:")
    chat, _, topic = chat.partition(":topic:")
    if topic and not topic.isdecimal():
        raise ToolError("A topic is named by its number, as in -100123:topic:7.")
    account, thread = arguments.account_id or here.account, topic or arguments.thread_id
    if (account, chat) == (here.account, here.chat):
        to = here
    else:
        check_recipient(context, account, chat)
        to = telegram_address(account, chat)
    # Telegram refuses the General topic's id.
    return to.model_copy(update={"thread": None if thread == "1" else thread or to.thread})


def check_recipient(context: ToolContext, account: str, chat: str) -> None:
    """Raises `ToolError` unless the turn may write to this chat, which is not its own."""
    if context.audience.kind != "owner":
        raise ToolError("You can write only to this chat.")
    config = context.config.current
    bot = config.channels.telegram.bots.get(account)
    address = telegram_address(account, chat)
    if (
        bot
        and own_groups.is_marked(config, address)
        and not own_groups.is_suspended(config, context.config.home, address)
    ):
        return
    # Otherwise a web page could talk the agent into sending the owner's notes to its author.
    if (
        not bot
        or chat == "*"
        or not (
            chat in (*bot.allow_from, *bot.dm_allow_from, *bot.groups) or f"telegram:{chat}" in config.owners
        )
    ):
        raise ToolError(f"{chat} is not in allowFrom or groups of the Telegram account {account!r}.")


def media_permission(arguments: MessageArguments, context: ToolContext) -> Permission | None:
    """Returns the folder to ask the owner for, if the file to be sent lies outside the agent's."""
    return folder_permission("send", filter(None, [arguments.media]), context, writing=False)


async def read_media(path: str, context: ToolContext) -> bytes:
    """Reads a file that is to be sent, within the limit on size."""
    if path.lower().startswith(("http://", "https://")):
        raise ToolError("media is a file's path. Download the file first, or put its address in message.")
    data = await asyncio.to_thread(context.folders.read, path, LARGEST_FILE + 1)
    if not data:
        raise ToolError(f"{path} is empty, and an empty file cannot be sent.")
    if len(data) > LARGEST_FILE:
        raise ToolError(f"{path} is larger than the 50 MB that can be sent.")
    return data


async def _stored(path: str, arguments: MessageArguments, context: ToolContext) -> SentFile:
    data = await read_media(path, context)
    kind = kind_of(path, len(data), as_voice=arguments.as_voice)
    if arguments.as_voice and kind != "voice":
        raise ToolError("A voice message must be Ogg Opus, MP3 or M4A. Convert it, or leave out asVoice.")
    blob = await context.log.blobs.put(subjects.session(context.session_key), data)
    return SentFile(kind="document" if arguments.as_document else kind, name=PurePath(path).name, blob=blob)


async def send(arguments: MessageArguments, context: ToolContext) -> str:
    to = _recipient(arguments, context)
    if not (arguments.message.strip() or arguments.media):
        raise ToolError("Give message, media or both.")
    file = await _stored(arguments.media, arguments, context) if arguments.media else None
    await queue(context, to, arguments.message, file)
    return f"Queued for Telegram chat {to.chat}."


async def queue(context: ToolContext, to: Address, text: str, file: SentFile | None = None) -> None:
    """Puts a message on the chat's outbound subject."""
    if context.fork:
        raise ToolError(
            "Not sent: this conversation is a fork, which writes to no chat. Say it in your answer."
        )
    reply = ReplyReady(
        id=f"message:{context.origin.cause}:{context.call_id}",
        to=to,
        in_reply_to=(),
        text=text,
        file=file,
        session_key=context.session_key,
    )
    await context.log.send_reply(reply, context.origin, since=await context.log.head())


MESSAGE = Tool(
    "message",
    "Send a Telegram message now, to this chat or the owner's unless target is set. Not for your final answer.",
    MessageArguments,
    send,
    side_effects=True,
    available=lambda scope: _default_chat(scope) is not None,
    permission=media_permission,
)
