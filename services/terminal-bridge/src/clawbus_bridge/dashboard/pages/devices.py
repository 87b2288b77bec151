"""Devices: what `clawbus devices` and `clawbus pairing` do."""

import asyncio
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from clawbus_common.access.lan import device_host
from clawbus_common.access.paired_devices import Devices, checked_mac
from clawbus_common.access.pairing import Pairing
from clawbus_common.contracts.pairing import ApprovePairingRequest, approve_pairing
from clawbus_common.runtime.service import Service


class Approval(BaseModel):
    code: str
    owner: bool = False


def routes(service: Service) -> APIRouter:
    router = APIRouter()
    devices, pairing = Devices(service.config.home), Pairing(service.config.home)

    @router.get("")
    async def everyone() -> dict[str, Any]:
        config = service.config.current
        bots = config.channels.telegram.bots
        return {
            "host": device_host(config, service.config.environment)[0],
            "paired": [each.as_json(config) for each in await asyncio.to_thread(devices.paired)],
            "waiting": [each.as_json() for each in await asyncio.to_thread(devices.waiting)],
            "requests": [each.as_json() for each in await asyncio.to_thread(pairing.waiting)],
            "bots": list(bots),
            "owners": sorted(config.owners),
            "guests": [
                {"id": person, "accountId": name}
                for name, bot in bots.items()
                for person in dict.fromkeys([*bot.allow_from, *bot.dm_allow_from])
                if f"telegram:{person}" not in config.owners
            ],
        }

    @router.post("/terminals")
    async def approve_terminal(approval: Approval) -> dict[str, Any]:
        return (await asyncio.to_thread(devices.approve, approval.code)).as_json(service.config.current)

    @router.delete("/terminals/{mac}")
    async def remove_terminal(mac: str) -> dict[str, Any]:
        await asyncio.to_thread(devices.remove, mac := checked_mac(mac))
        return {"mac": mac, "status": "removed"}

    @router.post("/people")
    async def approve_person(approval: Approval) -> dict[str, Any]:
        request = ApprovePairingRequest(code=approval.code, as_owner=approval.owner)
        admission = (await approve_pairing("telegram").call(service.log, request)).admission
        return admission.as_json() | {"formerOwners": admission.former_owners}

    return router
