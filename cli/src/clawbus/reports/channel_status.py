"""Each bot's state, from the process that polls it, and its lost and waiting replies, from the log."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing
from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from clawbus_common.bus.connection import NoGateway, open_log
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.channels import ChannelHealthRequest, Health, health_of
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.events import subjects
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import Record
from clawbus_common.events.delivery import SendDeferred, SendRefused
from clawbus_common.runtime.service import is_ready
from clawbus_common.text.i18n import tr

CHANNEL = "telegram"
RECENT_EVENTS = 100_000
MOST_SHOWN = 20


class Reported(BaseModel):
    """A model whose JSON has camelCase keys."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class HeldReply(Reported):
    """A reply that has not arrived, and why."""

    chat: str
    topic: str | None
    time: datetime
    reason: str
    session_key: str | None


class AccountStatus(Reported):
    """One bot's row of `clawbus channels status`."""

    channel: str = CHANNEL
    account_id: str
    state: str
    healthy: bool
    name: str | None
    cause: str | None
    since: datetime | None
    undeliverable: list[HeldReply] = Field(default_factory=list)
    waiting: list[HeldReply] = Field(default_factory=list)


async def gather_status(config: LiveConfig) -> list[AccountStatus]:
    """Returns the status of every Telegram account. With no gateway, each enabled one is `stopped`."""
    telegram = config.current.channels.telegram
    accounts = {
        account: _status(account, Health(state="disabled"))
        for account in (*telegram.bots, *telegram.accounts)
    }
    try:
        async with open_log(config, "cli") as log:
            healths = await asyncio.gather(*(_health(log, account) for account in telegram.bots))
            accounts |= {a: _status(a, health) for a, health in zip(telegram.bots, healths, strict=True)}
            await _add_held_replies(log, accounts)
    except NoGateway as error:
        accounts |= {a: _status(a, Health(state="stopped", cause=str(error))) for a in telegram.bots}
    except BUS_ERRORS as error:
        raise ClawbusError(
            tr("The gateway's event log stopped answering ({error}).", error=cause_of(error))
        ) from None
    return list(accounts.values())


def lines_of(account: AccountStatus) -> Iterator[str]:
    """Yields an account's status for a person to read."""
    name = f" ({account.name})" if account.name else ""
    heading = f"{account.channel} {account.account_id}{name}: {account.state}"
    yield (
        tr("{heading} since {since:%Y-%m-%d %H:%M}", heading=heading, since=account.since.astimezone())
        if account.since
        else heading
    )
    if account.cause:
        yield account.cause
    for label, replies in ((tr("undeliverable"), account.undeliverable), (tr("waiting"), account.waiting)):
        for reply in replies:
            place = (
                tr("{chat}, topic {topic}", chat=reply.chat, topic=reply.topic) if reply.topic else reply.chat
            )
            yield tr(
                "{label}: {time:%Y-%m-%d %H:%M}, to chat {place}. {reason}",
                label=label,
                time=reply.time.astimezone(),
                place=place,
                reason=reply.reason,
            )


def _status(account: str, health: Health) -> AccountStatus:
    return AccountStatus(account_id=account, healthy=health.state == "connected", **health.model_dump())


async def _health(log: Log, account: str) -> Health:
    try:
        return await health_of(CHANNEL, account).call(log, ChannelHealthRequest(), timeout=10)
    except ClawbusError as error:
        if await is_ready(log, f"channel-{CHANNEL}"):
            return Health(state="starting")
        return Health(state="stopped", cause=str(error))


async def _add_held_replies(log: Log, accounts: dict[str, AccountStatus]) -> None:
    refused: list[Record] = []
    latest: dict[str, Record] = {}
    after = max(0, await log.head() - RECENT_EVENTS)
    async for record in log.read(f"control.delivery.{CHANNEL}.>", after=after):
        latest[record.subject] = record
        if isinstance(record.event, SendRefused):
            refused.append(record)
    deferred = [record for record in latest.values() if isinstance(record.event, SendDeferred)]
    for record in (*refused[-MOST_SHOWN:], *deferred[-MOST_SHOWN:]):
        event = record.event
        assert isinstance(event, SendRefused | SendDeferred)
        # The reply is gone if its session was forgotten.
        if not (reply := await _reply_at(log, event.part.reply_seq)):
            continue
        to = reply.to
        account = accounts.setdefault(to.account, _status(to.account, Health(state="disabled")))
        held = HeldReply(
            chat=to.chat,
            topic=to.thread,
            time=record.time,
            reason=event.reason,
            session_key=reply.session_key,
        )
        (account.undeliverable if isinstance(event, SendRefused) else account.waiting).append(held)


async def _reply_at(log: Log, seq: int) -> ReplyReady | None:
    async with aclosing(log.read(subjects.EVERYTHING, after=seq - 1)) as records:
        record = await anext(records, None)
    return record.event if record and record.seq == seq and isinstance(record.event, ReplyReady) else None
