"""The tools that a device itself offers over MCP, served to the runners while it is connected.

Devices speak too little of MCP for the SDK's client: ids must be numbers, and they send nothing but answers.
"""

import asyncio
import itertools
import logging
import re
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from clawbus_bridge.devices.wire import Wire
from clawbus_common.contracts.devices import (
    TOOL_SECONDS,
    DeviceCall,
    DeviceResult,
    DeviceTools,
    DeviceToolsRequest,
)
from clawbus_common.errors import ClawbusError

logger = logging.getLogger(__name__)

# A photo would go to a vision address, which we do not have.
WITHHELD = re.compile(
    r"reboot|restart|upgrade|firmware|factory|(?<![a-z])ota(?![a-z])|重启|升级|take_photo", re.IGNORECASE
)
MOST_PAGES = 8
MOST_TOOLS = 64
LISTING_SECONDS = 2
HANDSHAKE = {
    "protocolVersion": "2024-11-05",
    # Some clients do not answer unless `vision` is there.
    "capabilities": {"vision": {"url": "", "token": ""}},
    "clientInfo": {"name": "clawbus", "version": version("clawbus")},
}


class OwnTools:
    """A small MCP client for one device. Its errors are tool results, for a model to read."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._tools: dict[str, dict[str, Any]] = {}
        self._listed = asyncio.Event()

    async def discover(self, has_tools: bool) -> None:
        """Asks the device for its tools, without those that are withheld."""
        try:
            if has_tools:
                await self._request("initialize", HANDSHAKE)
                await self._send({"method": "notifications/initialized"})
                await self._list()
        except ClawbusError as error:
            logger.warning("A device's tools are left out. %s", error)
        self._listed.set()

    async def listed(self, _: DeviceToolsRequest) -> DeviceTools:
        """Returns the tools, waiting briefly for a device that is still listing them."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LISTING_SECONDS):
                await self._listed.wait()
        self._listed.set()  # A device that is slow to list them delays one turn only.
        return DeviceTools(tools=tuple(self._tools.values()))

    async def call(self, call: DeviceCall) -> DeviceResult:
        if call.name not in self._tools:
            raise ClawbusError(f"The device has no tool {call.name!r}.")
        return DeviceResult(result=await self._request("tools/call", call.model_dump()))

    def take(self, payload: dict[str, Any]) -> None:
        """Passes an answer from the device to the request that waits for it."""
        number = payload.get("id")
        answer = self._waiting.get(number) if isinstance(number, int) and "method" not in payload else None
        if answer and not answer.done():
            answer.set_result(payload)

    async def _list(self) -> None:
        page: dict[str, Any] = {}
        for _ in range(MOST_PAGES):
            page = await self._request("tools/list", {"cursor": page["nextCursor"]} if page else {})
            for tool in page["tools"] if isinstance(page.get("tools"), list) else ():
                if _is_for_a_model(tool) and len(self._tools) < MOST_TOOLS:
                    self._tools[tool["name"]] = tool
            if not page.get("nextCursor"):
                return

    async def _request(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        number = next(self._ids)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            await self._send({"id": number, "method": method, "params": params})
            async with asyncio.timeout(TOOL_SECONDS):
                answer = await self._waiting[number]
        except TimeoutError:
            raise ClawbusError(f"The device did not answer {method} within {TOOL_SECONDS} s.") from None
        finally:
            del self._waiting[number]
        if not isinstance(result := answer.get("result"), dict):
            raise ClawbusError(f"The device refused {method}: {str(answer.get('error'))[:500]}")
        return result

    async def _send(self, message: dict[str, Any]) -> None:
        await self._wire.send("mcp", payload={"jsonrpc": "2.0", **message})


def _is_for_a_model(tool: object) -> bool:
    match tool:
        case {"annotations": {"audience": ["user"]}}:
            return False
        case {"name": str(name)}:
            return not WITHHELD.search(name)
    return False
