"""`cron`, `hooks` and an agent's `heartbeat`: work that no message sets off."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from clawbus_common.config.sections.base import AgentId, Seconds, Section, Trimmed, zone_named
from clawbus_common.events.base import Address
from clawbus_common.text.i18n import tr

CHAT = re.compile(r"(?:telegram:|tg:)?(-?[0-9]{1,20})(?::(?:topic:)?([0-9]{1,20}))?", re.IGNORECASE)


def chat_name(value: str) -> str:
    if not CHAT.fullmatch(value):
        raise ValueError(tr("write a chat's numeric id, such as telegram:42 or telegram:-100123:topic:31"))
    return value


def chat_address(name: str, account: str) -> Address:
    match = CHAT.fullmatch(chat_name(name))
    assert match
    # Telegram refuses the General topic's id.
    thread = None if match[2] == "1" else match[2]
    return telegram_address(account, match[1], thread)


def telegram_address(account: str, chat: str, thread: str | None = None) -> Address:
    """Returns the address of a Telegram chat. Telegram gives its groups negative ids."""
    return Address(channel="telegram", account=account, chat=chat, thread=thread, group=chat.startswith("-"))


def _time_of_day(value: str) -> str:
    if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00", value):
        raise ValueError(tr('write a time of day, such as "08:00"'))
    return value.zfill(5)


def _zone(value: str) -> str:
    return value if value in ("user", "local") else zone_named(value).key


def _hook_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", value):
        raise ValueError(tr("a hook's name has up to 64 letters, digits, - and _"))
    return value


Chat = Annotated[Trimmed, AfterValidator(chat_name)]
TimeOfDay = Annotated[Trimmed, AfterValidator(_time_of_day)]
HookName = Annotated[str, AfterValidator(_hook_name)]


class GuestJobs(Section):
    max_jobs: NonNegativeInt = 10
    """The most jobs that each guest or group may have."""
    min_interval: Seconds = 900
    """The least time between two runs of a job, in seconds or as "15m"."""


class Cron(Section):
    enabled: bool = True
    """`false` pauses every job, and takes the `cron` tool away."""
    max_jobs: PositiveInt = 2000
    """The most jobs that the owner may have."""
    guests: GuestJobs = GuestJobs()
    """Limits for each guest and each group."""


class ActiveHours(Section):
    start: TimeOfDay = "00:00"
    """The time of day from which the heartbeat runs, such as "08:00"."""
    end: TimeOfDay = "24:00"
    """The time of day at which it stops, such as "22:00". The hours may span midnight."""
    timezone: Annotated[str, AfterValidator(_zone)] = "user"
    """The time zone of these hours: `user`, `local` (this machine's) or a zone's name."""

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if self.start == self.end:
            raise ValueError(tr('start and end are the same; to switch the heartbeat off, set every: "0m"'))
        return self


class Heartbeat(Section):
    every: Seconds = Field(default=1800, le=366 * 86400)
    """The interval, in seconds or as "30m". "0m" is off."""
    active_hours: ActiveHours = ActiveHours()
    """The hours in which the heartbeat may run."""
    agent_id: AgentId | None = None
    """In `agents.defaults`, gives only this agent a heartbeat."""
    model: Trimmed = "tier/low"
    """The model that does the check."""
    target: Literal["owner", "last", "telegram", "none"] = "owner"
    """Where its report goes. `none` sends nothing, and the other values mean the owner's chat."""
    to: Chat | None = None
    """Sends the report to another chat, such as telegram:42."""
    account_id: Trimmed | None = None
    """Sends the report through another bot."""
    prompt: Trimmed | None = None
    """Replaces the built-in request to the agent."""
    ack_max_chars: NonNegativeInt = 300
    """An answer is dropped if it has `HEARTBEAT_OK` and at most this many other characters."""


class Hook(Section):
    token: Annotated[Trimmed, Field(min_length=16)]
    """The token that callers must send: at least 16 characters. It opens only this hook."""
    agent_id: AgentId | None = None
    """The agent that gets the request. Without it, the default agent does."""
    to: Chat | None = None
    """The chat that gets the answer; the turn sees only what that chat may see. The default is the owner's."""
    account_id: Trimmed | None = None
    """The bot that sends the answer."""
    prompt: Trimmed | None = None
    """What the agent is to do with the request's body."""
    model: Trimmed | None = None
    """The model, if not the agent's own."""
    tools: list[Trimmed] = Field(default_factory=list)
    """The tools or groups that the turn may use."""
    max_per_minute: PositiveInt = 10
    """The most calls in a minute. Further ones are refused."""
