"""Asks for a bot's token, and tries it."""

import asyncio
from dataclasses import replace

from pydantic import ValidationError

from clawbus.output import note
from clawbus.setup.agents import BOT_TOKEN
from clawbus.setup.interview.answers import ChosenBot, ExistingHome, Flags
from clawbus.setup.interview.dialogue import Dialogue
from clawbus.setup.telegram_bot import BotRequest, owner_id, was_answered
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.channels import DEFAULT_ACCOUNT
from clawbus_common.errors import ClawbusError
from clawbus_telegram.public import CallFailed, bot_username, uses_proxy


class Unreachable(ClawbusError):
    pass


def choose_bot(dialogue: Dialogue, existing: ExistingHome, flags: Flags, *, offer: bool) -> ChosenBot | None:
    owner = owner_id(flags.telegram_owner, "--telegram-owner")
    wanted = BotRequest(
        flags.telegram_token, owner, None, flags.telegram_proxy, flags.telegram_api_root, False
    )
    if flags.telegram is False:
        return None
    if not wanted.token:
        if not dialogue.can_ask and (flags.telegram or owner or wanted.proxy or wanted.api_root):
            raise ClawbusError("Give the bot's token from @BotFather with --telegram-token.")
        question = dialogue.words("Connect a Telegram bot?", "要连接 Telegram 机器人吗？")
        offer = offer and not existing.config.channels.telegram.bots
        if not (flags.telegram or owner or (offer and dialogue.confirm(question, default=False))):
            return None
        dialogue.say(
            "Send /newbot to https://t.me/BotFather, which gives you a token.",
            "向 https://t.me/BotFather 发送 /newbot，即可得到令牌。",
        )
        wanted = _with_new_token(dialogue, wanted)
    while wanted.token:
        try:
            username = _try(dialogue, existing, wanted)
        except ClawbusError as error:
            if not dialogue.can_ask:
                raise ClawbusError(f"Nothing was saved. {error}") from None
            note(str(error))
            wanted = (_with_new_proxy if isinstance(error, Unreachable) else _with_new_token)(
                dialogue, wanted
            )
        else:
            dialogue.say(f"@{username} works.", f"@{username} 连接成功。")
            return ChosenBot(wanted, username)
    dialogue.say(
        "Add a bot later with `clawbus channels add telegram`.",
        "以后可用 `clawbus channels add telegram` 添加机器人。",
    )
    return None


def _with_new_token(dialogue: Dialogue, wanted: BotRequest) -> BotRequest:
    return replace(
        wanted, token=dialogue.secret(dialogue.words("Bot token, or Enter to skip", "机器人令牌，回车跳过"))
    )


def _with_new_proxy(dialogue: Dialogue, wanted: BotRequest) -> BotRequest:
    # Hidden, since it may hold a password.
    proxy = dialogue.secret(
        dialogue.words(
            "A proxy such as socks5://127.0.0.1:1080, or Enter to skip Telegram",
            "代理地址，如 socks5://127.0.0.1:1080，回车跳过 Telegram",
        )
    )
    return replace(wanted, proxy=proxy) if proxy else replace(wanted, token=None)


def _try(dialogue: Dialogue, existing: ExistingHome, wanted: BotRequest) -> str:
    if not BOT_TOKEN.fullmatch(wanted.token or ""):
        raise ClawbusError(
            dialogue.words(
                "That is not a bot token, which looks like 123456:ABC-def.",
                "这不是机器人令牌，令牌形如 123456:ABC-def。",
            )
        )
    telegram = existing.config.channels.telegram
    saved = telegram.bots.get(DEFAULT_ACCOUNT, telegram)
    account = {"apiRoot": wanted.api_root or saved.api_root, "proxy": wanted.proxy or saved.proxy}
    try:
        config = Config.model_validate({"channels": {"telegram": {"botToken": wanted.token, **account}}})
    except ValidationError as error:
        problem = error.errors()[0]
        raise Unreachable(f"{problem['loc'][-1]}: {problem['msg'].removeprefix('Value error, ')}.") from None
    bot = config.channels.telegram.bots[DEFAULT_ACCOUNT]
    dialogue.say("Asking Telegram…", "正在连接 Telegram…")
    try:
        return asyncio.run(bot_username(bot, existing.environment))
    except CallFailed as failure:
        if was_answered(failure):
            raise ClawbusError(dialogue.words("", "令牌未通过验证。") + str(failure)) from None
        hint = (
            ""
            if dialogue.can_ask or uses_proxy(bot, existing.environment)
            else " To use a proxy, add --telegram-proxy."
        )
        raise Unreachable(f"{dialogue.words('', '无法连接 Telegram。')}{failure}{hint}") from None
