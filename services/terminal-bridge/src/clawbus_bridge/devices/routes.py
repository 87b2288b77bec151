"""The routes for xiaozhi devices: the check at boot, activation, and the WebSocket."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import PurePath

from fastapi import APIRouter, WebSocket

from clawbus_bridge.devices.connection import DeviceConnection
from clawbus_bridge.devices.ota import Ota, mac_of
from clawbus_bridge.devices.wire import Wire
from clawbus_bridge.http.credentials import bearer
from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.http.guard import ACTIVATION_PATH, DEVICE_SOCKET_PATHS, OTA_PATHS
from clawbus_bridge.tasks import output_dirs
from clawbus_common.access.device_chats import chat_of
from clawbus_common.access.paired_devices import Devices
from clawbus_common.bus.cancellation import stop
from clawbus_common.contracts.devices import SAVE_FILE, FileSaved, FileToSave
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr


@asynccontextmanager
async def device_routes(service: Service) -> AsyncIterator[APIRouter]:
    """Yields the routes, and meanwhile saves the files that agents send to a device."""
    router, devices = APIRouter(), Devices(service.config.home)
    ota, sockets = Ota(service.config, devices), DeviceSockets(service, devices)
    for path in OTA_PATHS:
        router.add_api_route(path, ota.check, methods=["GET", "POST"], include_in_schema=False)
    router.add_api_route(ACTIVATION_PATH, ota.activate, methods=["POST"], include_in_schema=False)
    for path in DEVICE_SOCKET_PATHS:
        router.add_api_websocket_route(path, sockets.receive)
    saving = asyncio.create_task(SAVE_FILE.serve(service.log, partial(_save, service)))
    try:
        yield router
    finally:
        await stop(saving)


class DeviceSockets:
    """Admits devices' WebSockets. A device has one at a time, so that each announcement has one taker."""

    def __init__(self, service: Service, devices: Devices) -> None:
        self._service = service
        self._devices = devices
        self._latest: dict[str, DeviceConnection] = {}
        self._locks = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def receive(self, socket: WebSocket) -> None:
        """Checks a device's token and serves it, ending any earlier connection of that device."""
        try:
            mac, token = self._credentials(socket)
        except ApiError as error:
            await socket.send_denial_response(error.response)
            return
        await socket.accept()
        chat = chat_of(self._service.config.current, mac)
        connection = DeviceConnection(
            self._service, Wire(socket), chat, partial(self._devices.admits, mac, token)
        )
        if earlier := self._latest.get(mac):
            earlier.give_way()
        self._latest[mac] = connection
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(connection.pass_on())
                async with self._locks[mac]:
                    await connection.run(socket.headers.get("protocol-version"))
        finally:
            if self._latest.get(mac) is connection:
                del self._latest[mac]

    def _credentials(self, socket: WebSocket) -> tuple[str, str]:
        token = bearer(socket.headers.get("authorization", ""))
        with suppress(ApiError):
            if token and self._devices.admits(mac := mac_of(socket), token):
                return mac, token
        raise ApiError(
            401,
            tr(
                "Send the MAC address of a paired device as Device-Id, with that device's own token. See "
                "`clawbus devices list`."
            ),
            kind="unauthorized",
            headers={"WWW-Authenticate": "Bearer"},
        )


async def _save(service: Service, file: FileToSave) -> FileSaved:
    data = await service.log.blobs.get(file.blob)
    name = PurePath(file.name)
    folder = await asyncio.to_thread(output_dirs.choose, service.config, None) / name.parent
    path = await asyncio.to_thread(output_dirs.save, service.config, str(folder), name.name, data)
    return FileSaved(name=path.name, folder=str(path.parent), is_desktop=output_dirs.is_desktop(path.parent))
