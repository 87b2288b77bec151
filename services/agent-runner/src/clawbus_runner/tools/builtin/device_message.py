"""`message` in a turn at a voice device: speaks there, or puts a file on the desktop."""

from pathlib import PurePath

from pydantic.json_schema import SkipJsonSchema

from clawbus_common.access.device_chats import DEVICE_CHANNEL, language_at
from clawbus_common.contracts.devices import (
    FileToSave,
)
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address
from clawbus_runner.tools import desktop
from clawbus_runner.tools.builtin import message
from clawbus_runner.tools.tool import Scope, Tool, ToolContext, ToolError


def device_chat(scope: Scope) -> Address | None:
    """Returns the device that the work began at, if it did at one."""
    chat = scope.delegation.root_chat if scope.delegation else scope.reply_to
    return chat if chat.channel == DEVICE_CHANNEL else None


class DeviceMessage(message.MessageArguments):
    channel: SkipJsonSchema[str] = DEVICE_CHANNEL  # type: ignore[assignment]


async def _send(arguments: DeviceMessage, context: ToolContext) -> str:
    chat = device_chat(context)
    assert chat
    target = (arguments.target or "").lower()
    if arguments.channel == "telegram" or target not in ("", "desktop", "桌面", chat.chat):
        if not message.MESSAGE.available(context):
            raise ToolError("There is no Telegram chat to write to from here. Leave out target.")
        chosen = None if target == "telegram" else arguments.target
        return await message.send(arguments.model_copy(update={"target": chosen}), context)
    if arguments.media:
        return await _save(arguments.media, chat, context)
    if not arguments.message.strip():
        raise ToolError("Give message or media.")
    await message.queue(context, chat, arguments.message)
    return "The device says it now, or else when it is next woken."


async def _save(path: str, chat: Address, context: ToolContext) -> str:
    """Has the bridge save a file, and tells the user where.

    It does not use the model's caption, which was written before the outcome was known.
    """
    if context.audience != OWNER:
        raise ToolError("This device is not the owner's, so no file can be delivered from it.")
    log, config = context.log, context.config.current
    blob = await log.blobs.put(subjects.session(context.session_key), await message.read_media(path, context))
    saved = await desktop.save_file(log, FileToSave(name=PurePath(path).name, blob=blob))
    asked = context.state.turn.message.text if context.state.turn else ""
    language = language_at(config, chat.chat, asked)
    await message.queue(context, chat, desktop.receipt_for(saved, language))
    return f"Saved as {saved.name} in {saved.folder}. The user is told so; do not repeat it."


MESSAGE = Tool(
    "message",
    "Put the file at media on the user's desktop, or say message aloud now. "
    'With target "telegram", send either to the owner\'s Telegram. Not for your final answer.',
    DeviceMessage,
    _send,
    side_effects=True,
    permission=message.media_permission,
)
