"""Checks each Telegram bot. It never asks for updates, which would take them from whoever polls."""

import asyncio

from clawbus.doctor.findings import Finding
from clawbus.reports.channel_status import AccountStatus, gather_status
from clawbus_common.config.live import LiveConfig
from clawbus_common.text.i18n import tr
from clawbus_telegram.public import CallFailed, bot_username

TIMEOUT_SECONDS = 20


async def check_bots(config: LiveConfig, *, offline: bool) -> list[Finding]:
    """Reports each bot's connection and undeliverable replies, and who the owner is."""
    if not (bots := config.current.channels.telegram.bots):
        return [Finding("bots", "ok", tr("No bot is set up."))]
    statuses = [status for status in await gather_status(config) if status.account_id in bots]
    findings = list(await asyncio.gather(*(_check(config, status, offline) for status in statuses)))
    for status in statuses:
        if lost := len(status.undeliverable):
            problem = tr(
                "{account_id} has undeliverable replies ({lost}). See `clawbus channels status`.",
                account_id=status.account_id,
                lost=lost,
            )
            findings.append(Finding("bots", "warning", problem))
    if owners := config.current.owners:
        findings.append(Finding("bots", "ok", tr("The owner is {owners}.", owners=", ".join(sorted(owners)))))
    else:
        problem = tr(
            "Nobody on Telegram is the owner. Write to the bot, and run `clawbus pairing approve --owner`."
        )
        findings.append(Finding("bots", "warning", problem))
    return findings


async def _check(config: LiveConfig, status: AccountStatus, offline: bool) -> Finding:
    account = status.account_id
    if status.state == "connected":
        return Finding(
            "bots", "ok", tr("{account} is connected as {name}.", account=account, name=status.name)
        )
    if status.state == "failing":
        return Finding("bots", "error", f"{account}: {status.cause}")
    if offline:
        return Finding("bots", "skipped", tr("{account} was not contacted.", account=account))

    bot = config.current.channels.telegram.bots[account]
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            username = await bot_username(bot, config.environment)
        return Finding(
            "bots", "ok", tr("Telegram knows {account} as @{username}.", account=account, username=username)
        )
    except CallFailed as failure:
        return Finding("bots", "error", f"{account}: {failure}")
    except TimeoutError:
        return Finding(
            "bots",
            "error",
            tr("{account}: Telegram does not answer. Check the network, or set `proxy`.", account=account),
        )
