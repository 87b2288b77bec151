"""The entry point of channel-telegram."""

import asyncio
import logging

from clawbus_common.access.pairing import Pairing
from clawbus_common.contracts.overheard import EraseOverheardRequest, OverheardErased, erase_overheard
from clawbus_common.contracts.pairing import ApprovePairingRequest, PairingApproved, approve_pairing
from clawbus_common.runtime.service import Service
from clawbus_telegram import CHANNEL
from clawbus_telegram.accounts import Accounts
from clawbus_telegram.inbound.overheard import OverheardStore
from clawbus_telegram.outbound.outbox import Outbox

logger = logging.getLogger(__name__)

CONFIG_CHECK_SECONDS = 0.5


async def serve(service: Service) -> None:
    """Runs a bot for each account, following the config, and sends their replies, until it is cancelled."""
    overheard = OverheardStore(service.config)
    try:
        await asyncio.to_thread(overheard.migrate)
    except OSError as error:
        logger.warning("Cannot move state/overheard, so groups' next turns may lack what it holds. %s", error)

    async def erase(request: EraseOverheardRequest) -> OverheardErased:
        await asyncio.to_thread(overheard.erase, request.group)
        return OverheardErased()

    async def approve(request: ApprovePairingRequest) -> PairingApproved:
        pairing = Pairing(service.config.home)
        admission = await asyncio.to_thread(pairing.approve, request.code, as_owner=request.as_owner)
        return PairingApproved(admission=admission)

    # Telegram holds updates and the log holds replies, so nothing has to wait for the bots to be up.
    service.ready.set()
    tasks = asyncio.TaskGroup()
    accounts = Accounts(service, tasks)
    sending: asyncio.Task[None] | None = None
    try:
        async with tasks:
            tasks.create_task(erase_overheard(CHANNEL).serve(service.log, erase))
            tasks.create_task(approve_pairing(CHANNEL).serve(service.log, approve))
            while True:
                wanted = service.config.current.channels.telegram.bots
                await accounts.match(wanted)
                if wanted and not sending:
                    sending = tasks.create_task(Outbox(service, accounts).run())
                await asyncio.sleep(CONFIG_CHECK_SECONDS)
    finally:
        await accounts.close()
