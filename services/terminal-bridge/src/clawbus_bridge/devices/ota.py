"""The check that a device makes when it boots. Anyone may ask, so it trusts nothing that it is told."""

import asyncio
from datetime import datetime, timedelta

from fastapi.responses import JSONResponse
from starlette.requests import HTTPConnection, Request

from clawbus_bridge.http.errors import ApiError
from clawbus_common.access.paired_devices import Devices
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.devices import mac_address
from clawbus_common.text.i18n import tr

LONGEST_CLIENT_ID = 128


class Ota:
    """The over-the-air update check, which xiaozhi's firmware also uses for pairing."""

    def __init__(self, config: LiveConfig, devices: Devices) -> None:
        self._config = config
        self._devices = devices
        # They would wait for the file's lock anyway, each in a thread that turns need.
        self._one_at_a_time = asyncio.Lock()

    async def check(self, request: Request) -> JSONResponse:
        """Gives a paired device its token, and any other an activation code.

        The answer has no `mqtt`, which the device would prefer, and no `firmware`, which would reflash it.
        """
        mac, client = _identity(request)
        caller = request.client.host if request.client else ""
        async with self._one_at_a_time:
            outcome = await asyncio.to_thread(self._devices.check_in, mac, client, caller)
        now = datetime.now(self._config.current.timezone)
        scheme = "wss" if request.headers.get("x-forwarded-proto") == "https" else "ws"
        answer: dict[str, dict[str, str | int]] = {
            "server_time": {
                "timestamp": int(now.timestamp() * 1000),
                "timezone_offset": (now.utcoffset() or timedelta()) // timedelta(minutes=1),
            },
            "websocket": {"url": f"{scheme}://{request.url.netloc}/xiaozhi/v1/", "token": ""},
        }
        if isinstance(outcome, str):
            answer["websocket"]["token"] = outcome
        else:
            answer["activation"] = {
                "code": outcome.code,
                "message": f"clawbus devices approve {outcome.code}",
                # Without a challenge the device would not ask again. Only the vendor can check its signature.
                "challenge": outcome.code,
            }
        return JSONResponse(answer, headers={"Cache-Control": "no-store"})

    async def activate(self, request: Request) -> JSONResponse:
        """Tells a device that polls whether its code has been approved."""
        mac, client = _identity(request)
        # In this order, since an approval may come in between.
        is_waiting = any(each.token_for(mac, client) for each in self._devices.waiting())
        if self._devices.is_approved(mac, client):
            return JSONResponse({"activated": True})
        if is_waiting:
            return JSONResponse({"activated": False}, 202)
        raise ApiError(404, tr("This device has no code, or it has run out. Repeat the OTA check."))


def mac_of(request: HTTPConnection) -> str:
    """Returns the MAC address in `Device-Id`, or raises a 400."""
    try:
        return mac_address(request.headers.get("device-id", ""))
    except ValueError:
        raise ApiError(
            400,
            tr("This address is for xiaozhi devices, which send their MAC address in the header Device-Id."),
        ) from None


def _identity(request: Request) -> tuple[str, str]:
    mac, client = mac_of(request), request.headers.get("client-id", "").strip()
    if not 0 < len(client) <= LONGEST_CLIENT_ID:
        raise ApiError(400, tr("The header Client-Id must hold the device's UUID."))
    return mac, client
