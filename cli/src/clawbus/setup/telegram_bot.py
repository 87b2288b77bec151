"""Adds a Telegram bot to a home. Nothing is saved unless Telegram accepts the token."""

import asyncio
import re
from dataclasses import dataclass, field

from clawbus.setup.agents import ACCOUNTS, TELEGRAM, add_bot, check_token, keep_implied_settings, variable_for
from clawbus.setup.new_home import prepare_home
from clawbus_common.access.pairing import Pairing, save_owner
from clawbus_common.config.editing import ConfigEdit, editing, literal
from clawbus_common.config.loading import STARTING_ENVIRONMENT, read_environment
from clawbus_common.config.sections.channels import DEFAULT_ACCOUNT
from clawbus_common.config.source import Key
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Address
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_telegram.public import CallFailed, bot_username, uses_proxy

TOKEN_VARIABLE = "TELEGRAM_BOT_TOKEN"


@dataclass(frozen=True)
class BotRequest:
    """The options for adding a bot."""

    token: str | None = field(repr=False)
    """`None` keeps the account's own."""
    owner: str | None
    agent: str | None
    proxy: str | None
    api_root: str | None
    replace: bool


@dataclass(frozen=True)
class AddedBot:
    """A bot that was saved. `link` makes whoever opens it the owner, and is set while there is none."""

    account: str
    name: str
    owners: list[str]
    link: str | None


def add_telegram(home: Home, wanted: BotRequest) -> AddedBot:
    """Checks a bot's token with Telegram, and then saves the bot."""
    if wanted.token is not None:
        check_token(wanted.token)
    owner_id(wanted.owner)
    if not home.config_file.exists():
        prepare_home(home)
    with editing(home) as edit:
        account = put_bot(edit, home, wanted)
        loaded = edit.loaded()
        bot = loaded.config.channels.telegram.bots[account]
        try:
            username = asyncio.run(bot_username(bot, loaded.environment))
        except CallFailed as failure:
            hint = (
                ""
                if uses_proxy(bot, loaded.environment) or was_answered(failure)
                else tr(" To use a proxy, add --proxy.")
            )
            raise ClawbusError(tr("Nothing was saved. {failure}{hint}", failure=failure, hint=hint)) from None
    owners = sorted(loaded.config.owners)
    return AddedBot(account, f"@{username}", owners, None if owners else owners_link(home, username))


def owner_id(given: str | None, option: str = "--owner") -> str | None:
    """Returns the numeric Telegram id in an option's value, or raises."""
    owner = given and given.strip().lower().removeprefix("telegram:").removeprefix("tg:")
    if owner is not None and not re.fullmatch(r"[1-9][0-9]{0,18}", owner):
        raise ClawbusError(
            tr("{option} takes your numeric Telegram id. Leave it out to get a link instead.", option=option)
        )
    return owner


def owners_link(home: Home, username: str) -> str:
    """Makes a link that pairs whoever opens it as the owner."""
    return f"https://t.me/{username}?start={Pairing(home).invite()}"


def put_bot(edit: ConfigEdit, home: Home, wanted: BotRequest) -> str:
    """Returns its account. Telegram is not asked."""
    account = wanted.agent.lower() if wanted.agent else DEFAULT_ACCOUNT
    if wanted.token:
        _save_token(edit, home, account, wanted.token, replace=wanted.replace)
    elif account not in edit.loaded().config.channels.telegram.bots:
        raise ClawbusError(tr("Give the token from @BotFather with --token, or pipe it to `--token -`."))
    place = _place_of(edit, account)
    for key in (TELEGRAM, place):
        if edit.get((*key, "enabled")) is False:
            edit.set((*key, "enabled"), True)
    if wanted.api_root:
        edit.set((*place, "apiRoot"), literal(wanted.api_root))
    if wanted.proxy:
        edit.set((*place, "proxy"), _proxy_as_saved(edit, account, wanted.proxy))
    if owner := owner_id(wanted.owner):
        save_owner(edit, Address(channel="telegram", account=account, chat=owner), owner)
    return account


def _place_of(edit: ConfigEdit, account: str) -> Key:
    own = (*ACCOUNTS, account)
    return TELEGRAM if account == DEFAULT_ACCOUNT and edit.get(own) is None else own


def _save_token(edit: ConfigEdit, home: Home, account: str, token: str, *, replace: bool) -> None:
    key, environment = (*_place_of(edit, account), "botToken"), read_environment(home)
    written = edit.get(key) or (edit.get((*TELEGRAM, "botToken")) if account == DEFAULT_ACCOUNT else None)
    named = re.fullmatch(r"\$\{(\w+)\}", str(written))
    if named and named[1] not in environment:
        # Until then the config does not load.
        edit.set_variable(named[1], token)
    before = edit.loaded()
    telegram = before.config.channels.telegram
    if account != DEFAULT_ACCOUNT and account not in telegram.accounts:
        if not before.config.agents.find(account):
            raise ClawbusError(before.config.agents.unknown(account))
        add_bot(edit, before, account, token)
        keep_implied_settings(edit, home, before.config)
        return
    # A token begins with its bot's id, so a new one for the same bot needs no asking.
    old = telegram.bots[account].bot_token if account in telegram.bots else None
    if old and old.partition(":")[0] != token.partition(":")[0] and not replace:
        raise ClawbusError(
            tr(
                "The account {account} has another bot. `clawbus channels add telegram` takes its "
                "place with --replace, or gives this one to an agent with --agent.",
                account=account,
            )
        )
    variable = named[1] if named else TOKEN_VARIABLE if account == DEFAULT_ACCOUNT else None
    # The shell's value would win over the one in .env, and a variable that is in use may be another bot's.
    taken = environment if not (named or (old and not written)) else STARTING_ENVIRONMENT
    if not variable or taken.get(variable, token) != token:
        variable = variable_for(account, token, environment)
    edit.set_variable(variable, token)
    edit.set(key, f"${{{variable}}}")
    if telegram.bots and account not in telegram.bots and not telegram.default_account:
        edit.set((*TELEGRAM, "defaultAccount"), literal(telegram.default_bot))


def _proxy_as_saved(edit: ConfigEdit, account: str, proxy: str) -> str:
    if "@" not in proxy:
        return str(literal(proxy))
    variable = f"TELEGRAM_{account.upper().replace('-', '_')}_PROXY"
    edit.set_variable(variable, proxy)
    return f"${{{variable}}}"


def was_answered(failure: CallFailed) -> bool:
    """Says whether Telegram itself refused, and was not merely out of reach."""
    return failure.status is not None
