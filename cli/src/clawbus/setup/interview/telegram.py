"""Asks for a bot's token, and tries it."""

import asyncio
from dataclasses import replace

from pydantic import ValidationError

from clawbus.output import note
from clawbus.setup.agents import BOT_TOKEN
from clawbus.setup.interview.answers import ChosenBot, ExistingHome, Flags
from clawbus.setup.interview.dialogue import Dialogue
from clawbus.setup.telegram_bot import BotRequest, owner_id, was_answered
from clawbus_common.config.problems import shape_problems
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.channels import DEFAULT_ACCOUNT
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr
from clawbus_telegram.public import CallFailed, bot_username, uses_proxy


class Unreachable(ClawbusError):
    """Telegram could not be reached, so a proxy may help where another token would not."""


def choose_bot(dialogue: Dialogue, existing: ExistingHome, flags: Flags, *, offer: bool) -> ChosenBot | None:
    """Asks for a token until one works, or returns None if no bot is wanted."""
    owner = owner_id(flags.telegram_owner, "--telegram-owner")
    wanted = BotRequest(
        flags.telegram_token, owner, None, flags.telegram_proxy, flags.telegram_api_root, False
    )
    if flags.telegram is False:
        return None
    if not wanted.token:
        if not dialogue.can_ask and (flags.telegram or owner or wanted.proxy or wanted.api_root):
            raise ClawbusError(tr("Give the bot's token from @BotFather with --telegram-token."))
        question = tr("Connect a Telegram bot?")
        offer = offer and not existing.config.channels.telegram.bots
        if not (flags.telegram or owner or (offer and dialogue.confirm(question, default=False))):
            return None
        dialogue.say(tr("Send /newbot to https://t.me/BotFather, which gives you a token."))
        wanted = _with_new_token(dialogue, wanted)
    while wanted.token:
        try:
            username = _try(dialogue, existing, wanted)
        except ClawbusError as error:
            if not dialogue.can_ask:
                raise ClawbusError(tr("Nothing was saved. {error}", error=error)) from None
            note(str(error))
            wanted = (_with_new_proxy if isinstance(error, Unreachable) else _with_new_token)(
                dialogue, wanted
            )
        else:
            dialogue.say(tr("@{username} works.", username=username))
            return ChosenBot(wanted, username)
    dialogue.say(tr("Add a bot later with `clawbus channels add telegram`."))
    return None


def _with_new_token(dialogue: Dialogue, wanted: BotRequest) -> BotRequest:
    return replace(wanted, token=dialogue.secret(tr("Bot token, or Enter to skip")))


def _with_new_proxy(dialogue: Dialogue, wanted: BotRequest) -> BotRequest:
    # Hidden, since it may hold a password.
    proxy = dialogue.secret(tr("A proxy such as socks5://127.0.0.1:1080, or Enter to skip Telegram"))
    return replace(wanted, proxy=proxy) if proxy else replace(wanted, token=None)


def _try(dialogue: Dialogue, existing: ExistingHome, wanted: BotRequest) -> str:
    if not BOT_TOKEN.fullmatch(wanted.token or ""):
        raise ClawbusError(tr("That is not a bot token, which looks like 123456:ABC-def."))
    telegram = existing.config.channels.telegram
    saved = telegram.bots.get(DEFAULT_ACCOUNT, telegram)
    account = {"apiRoot": wanted.api_root or saved.api_root, "proxy": wanted.proxy or saved.proxy}
    try:
        config = Config.model_validate({"channels": {"telegram": {"botToken": wanted.token, **account}}})
    except ValidationError as error:
        fault = next(shape_problems(error))
        raise Unreachable(f"{fault.key[-1]}: {fault.message}") from None
    bot = config.channels.telegram.bots[DEFAULT_ACCOUNT]
    dialogue.say(tr("Asking Telegram…"))
    try:
        return asyncio.run(bot_username(bot, existing.environment))
    except CallFailed as failure:
        # In English, the failure's own words are enough. A translation may put a headline before them.
        if was_answered(failure):
            raise ClawbusError(tr("{token_refused}", token_refused=failure)) from None
        problem = tr("{telegram_unreachable}", telegram_unreachable=failure)
        if not (dialogue.can_ask or uses_proxy(bot, existing.environment)):
            problem = tr("{problem} To use a proxy, add --telegram-proxy.", problem=problem)
        raise Unreachable(problem) from None
