"""`channels`, `bindings`, `session` and `commands`: who may speak, and where their words go."""

import re
from functools import cached_property
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from clawbus_common.config.sections.base import AgentId, HttpUrl, Section, Trimmed
from clawbus_common.events.base import Address
from clawbus_common.events.messages import QueueMode
from clawbus_common.text.i18n import tr

DEFAULT_ACCOUNT = "default"


def _telegram_id(value: str) -> str:
    bare = value.lower().removeprefix("telegram:").removeprefix("tg:").strip()
    if bare != "*" and not bare.lstrip("-").isdecimal():
        raise ValueError(tr("write the person's numeric Telegram id: a name can pass to someone else"))
    return bare


def _person(value: str) -> str:
    channel, _, person = value.lower().rpartition(":")
    if person == "*":
        raise ValueError(tr("name one person, such as telegram:42"))
    if channel in ("", "tg", "telegram"):
        return f"telegram:{_telegram_id(person)}"
    return f"{channel}:{person}"


def _pattern(value: str) -> str:
    try:
        re.compile(value, re.ASCII)
    except (re.error, ValueError) as error:
        raise ValueError(tr("it is not a regular expression ({error})", error=error)) from None
    return value


def proxy_url(value: str) -> str:
    """Checks and normalises a proxy's URL.

    Names are always resolved by the proxy, so `socks5h` is the same as `socks5`.
    """
    url = urlsplit(value if "://" in value else f"http://{value}")
    scheme = {"socks": "socks5", "socks5h": "socks5", "socks4a": "socks4"}.get(url.scheme, url.scheme)
    if scheme not in ("http", "socks4", "socks5") or not url.hostname or not re.search(r":\d+$", url.netloc):
        raise ValueError(
            tr("write http://host:port or socks5://host:port, with any user:password@ before the host")
        )
    if not url.port:
        raise ValueError(tr("the port cannot be 0"))
    return f"{scheme}://{url.netloc}"


Pattern = Annotated[Trimmed, AfterValidator(_pattern)]
TelegramId = Annotated[Trimmed, AfterValidator(_telegram_id)]
Person = Annotated[Trimmed, AfterValidator(_person)]
GroupPolicy = Literal["allowlist", "open", "disabled"]
DmScope = Literal["main", "per-peer", "per-channel-peer", "per-account-channel-peer"]


class Mentions(Section):
    mention_patterns: list[Pattern] | None = None
    """Regular expressions, ignoring case, that count as a mention."""


class GroupChat(Mentions):
    history_limit: NonNegativeInt | None = None
    """How many earlier messages of a group the agent sees. The default is the wider setting's value, or else 50."""


class GroupRules(GroupChat):
    enabled: bool | None = None
    """`false` ignores this group or topic."""
    system_prompt: str | None = None
    """Text that is added to the system prompt in this group or topic."""
    require_mention: bool | None = None
    """Answer only when mentioned or replied to."""
    group_policy: GroupPolicy | None = None
    """Who may speak to the bot here. Overrides the account's `groupPolicy`."""
    allow_from: list[TelegramId] | None = None
    """The ids of the people who may speak to the bot here."""


class Topic(GroupRules):
    agent_id: AgentId | None = None
    """The agent that answers in this topic."""


class Group(GroupRules):
    audience: Literal["owner", "group"] = "group"
    """`owner` marks this group as your own: it has your memory and commands, and nobody else is answered there."""
    topics: dict[str, Topic] = Field(default_factory=dict)
    """Rules for a forum's topics, by topic id or `"*"`."""


def _marks_named_groups(groups: dict[str, Group]) -> dict[str, Group]:
    if "*" in groups and groups["*"].audience == "owner":
        raise ValueError(
            tr(
                'anyone can add a bot to a group, so "*" cannot have the audience "owner". Name your group by its id'
            )
        )
    return groups


class Streaming(Section):
    mode: Literal["off", "partial", "block", "progress"] = "partial"
    """`partial` and `block` show a preview while the answer is written. The others do not."""

    @model_validator(mode="before")
    @classmethod
    def _mode_alone(cls, value: object) -> object:
        if isinstance(value, bool):
            return {} if value else {"mode": "off"}
        return {"mode": value} if isinstance(value, str) else value

    @property
    def shows_text(self) -> bool:
        return self.mode in ("partial", "block")


class Account(GroupChat):
    enabled: bool = True
    """A disabled account is not polled, and its replies wait."""
    name: str | None = None
    """A label for your own use."""
    bot_token: Trimmed | None = None
    """The bot's token, from @BotFather. Each account needs its own."""
    api_root: HttpUrl = "https://api.telegram.org"
    """The Bot API server."""
    proxy: Annotated[Trimmed, AfterValidator(proxy_url)] | None = None
    """A proxy, as `http://host:port` or `socks5://host:port`. The default is `HTTPS_PROXY` or `ALL_PROXY`."""
    dm_policy: Literal["pairing", "allowlist", "open", "disabled"] = "pairing"
    """Who is answered in private. With `pairing`, strangers get a code; `open` needs `"*"` in `allowFrom`."""
    allow_from: list[TelegramId] = Field(default_factory=list)
    """The numeric Telegram ids of the people whom the bot answers."""
    dm_allow_from: list[TelegramId] = Field(default_factory=list)
    """The people who were let in by pairing. They may write in private chats only, and never become the owner."""
    require_mention: bool = True
    """In groups, answer only when mentioned or replied to."""
    group_policy: GroupPolicy = "allowlist"
    """Who may speak in groups."""
    group_allow_from: list[TelegramId] | None = None
    """The ids of the people who may speak in groups. The default is `allowFrom`."""
    groups: Annotated[dict[str, Group], AfterValidator(_marks_named_groups)] = Field(default_factory=dict)
    """The groups that are served, by chat id or `"*"`."""
    text_chunk_limit: int = Field(default=4000, ge=100, le=4096)
    """The length at which an answer is split into several messages, in UTF-16 units."""
    streaming: Streaming = Streaming()
    """Whether an answer is shown while it is being written."""
    reply_to_mode: Literal["off", "first", "all", "batched"] = "off"
    """Which of an answer's messages quote the question."""
    link_preview: bool = True
    """Show a preview of an answer's first link."""


class Telegram(Account):
    accounts: dict[str, Account] = Field(default_factory=dict)
    """Further bots, by account id. Each inherits the keys above, except the token."""
    default_account: str | None = None
    """The account that a binding without `accountId` means. The default is `default`, or else the first account."""
    moved_groups: dict[str, TelegramId] = Field(default_factory=dict)
    """Maps a group's old id to the one that it got on becoming a supergroup. Clawbus fills this in."""

    @cached_property
    def bots(self) -> dict[str, Account]:
        """The enabled accounts by id, each with the keys that it inherits from the top level."""
        if not self.enabled:
            return {}
        own = {DEFAULT_ACCOUNT: Account()} if self.bot_token else {}
        bots = {}
        for account_id, account in (own | self.accounts).items():
            inherited = Account.model_fields.keys() - account.model_fields_set
            if account_id != DEFAULT_ACCOUNT:
                inherited -= {"bot_token"}
            if account.enabled:
                bots[account_id] = account.model_copy(update={key: getattr(self, key) for key in inherited})
        return bots

    @property
    def listed_people(self) -> set[str]:
        """Those in any account's `allowFrom`, whether it is enabled or not."""
        return {person for account in (self, *self.accounts.values()) for person in account.allow_from}

    @property
    def default_bot(self) -> str:
        """The account that a binding without an `accountId` means."""
        if self.default_account or DEFAULT_ACCOUNT in self.bots:
            return self.default_account or DEFAULT_ACCOUNT
        return next(iter(self.bots), DEFAULT_ACCOUNT)


class Channels(Section):
    telegram: Telegram = Telegram()
    """The default bot, and what the other bots inherit."""

    def account_of(self, address: Address) -> Account | None:
        return self.telegram.bots.get(address.account) if address.channel == "telegram" else None

    def group_lists(self, channel: str) -> dict[tuple[str, ...], dict[str, Group]]:
        """Returns each `groups` that is written for a channel, by its key in the config."""
        if channel != "telegram":
            return {}
        return {("channels", channel, "groups"): self.telegram.groups} | {
            ("channels", channel, "accounts", name, "groups"): account.groups
            for name, account in self.telegram.accounts.items()
            if "groups" in account.model_fields_set
        }

    def groups_key(self, address: Address) -> tuple[str, ...]:
        """Returns the key of the `groups` that an address's bot goes by: its own, or those that it inherits."""
        own = ("channels", address.channel, "accounts", address.account, "groups")
        return own if own in self.group_lists(address.channel) else ("channels", address.channel, "groups")

    def ids_of(self, address: Address) -> tuple[str, ...]:
        """Returns the ids that a chat has had, the oldest first. A group gets a new one on becoming a supergroup."""
        moves = self.telegram.moved_groups.items() if address.channel == "telegram" else ()
        return next((move for move in moves if address.chat in move), (address.chat,))

    def first_address(self, address: Address) -> Address:
        """Returns a chat's address with its first id, which its session and audience are named after."""
        return address.model_copy(update={"chat": self.ids_of(address)[0]})

    def current_address(self, address: Address) -> Address:
        """Returns the address at which a chat is reached now."""
        return address.model_copy(update={"chat": self.ids_of(address)[-1]})


class Peer(Section):
    kind: Literal["direct", "dm", "group", "channel"]
    """The kind of chat. A private chat is `direct` or `dm`."""
    id: Trimmed
    """A person's or a chat's id, `<chat>:topic:<n>`, or `"*"`."""


class Match(Section):
    channel: Trimmed = "*"
    """The channel, such as `telegram` or `xiaozhi`, or `"*"` for any."""
    keywords: list[Trimmed] = Field(default_factory=list)
    """The message must contain one of these words. A binding with keywords wins over all others."""
    account_id: Trimmed | None = None
    """The bot's account, or `"*"` for any. Without it, the binding is for the default account."""
    peer: Peer | None = None
    """Limits the binding to one chat."""
    guild_id: Trimmed | None = None
    """An OpenClaw key for Discord. A binding that has it never matches."""
    roles: list[Trimmed] | None = None
    """An OpenClaw key for Discord. A binding that has any never matches."""
    team_id: Trimmed | None = None
    """An OpenClaw key for Slack. A binding that has it never matches."""


class BindingSession(Section):
    dm_scope: DmScope | None = None
    """Overrides `session.dmScope` for these chats."""


class Binding(Section):
    agent_id: AgentId
    """The agent that gets the messages."""
    match: Match
    """Which messages the binding is for. All of its keys must match."""
    pipeline: Trimmed | None = None
    """Run this pipeline on the message."""
    session: BindingSession = BindingSession()
    """Session settings for these chats."""
    comment: str | None = None
    """A note for your own use."""


class Reset(Section):
    mode: Literal["none", "daily", "idle"] | None = None
    """When a conversation starts anew by itself."""
    at_hour: int = Field(default=4, ge=0, le=23)
    """The hour of a daily reset, in the user's time zone."""
    idle_minutes: PositiveFloat | None = None
    """Start anew after this many minutes without a message."""

    @model_validator(mode="after")
    def _idle_needs_minutes(self) -> Self:
        if self.mode == "idle" and not self.idle_minutes:
            raise ValueError(tr('the mode "idle" needs idleMinutes'))
        return self


class Queue(Section):
    mode: QueueMode = "steer"
    """What happens to a message that comes during a turn."""
    by_channel: dict[str, QueueMode] = Field(default_factory=dict)
    """The mode for each channel, by its name."""
    max_waiting: PositiveInt = 2000
    """How many messages may wait in one session. The sender of a further one is told that it was not taken."""


class Messages(Section):
    queue: Queue = Queue()
    """How messages that arrive during a turn are handled."""
    group_chat: GroupChat = GroupChat()
    """Defaults for all groups."""


class Session(Section):
    reset: Reset = Reset()
    """When conversations start anew by themselves. By default they never do."""
    reset_by_type: dict[Literal["direct", "dm", "group", "thread"], Reset] = Field(default_factory=dict)
    """Overrides `reset` for `direct`, `group` or `thread` chats."""
    reset_by_channel: dict[str, Reset] = Field(default_factory=dict)
    """Overrides `reset` and `resetByType` for a channel, by its name."""
    reset_triggers: list[Trimmed] = Field(default_factory=list)
    """Further commands that act as `/new`."""
    dm_scope: DmScope = "per-channel-peer"
    """Which private chats share a session."""
    identity_links: dict[str, list[Person]] = Field(default_factory=dict)
    """Gives one name to several ids, such as `{ ann: ["telegram:42", "telegram:43"] }`."""


class Commands(Section):
    owner_allow_from: list[Person] = Field(default_factory=list)
    """The owner's ids, such as `["telegram:42"]`. Without it, the owner stays who it has been: at first, the first id
    in `allowFrom`."""
