"""A xiaozhi MCP access point. It is the MCP client, although it takes the connection, and it is strict."""

import asyncio
import itertools
import json

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

TOKEN = "eyJhbGciOiJFUzI1NiJ9.access-point-secret"
LARGEST_TEXT = 1024
INITIALIZE = {
    "protocolVersion": "2024-11-05",
    "capabilities": {"sampling": {}, "roots": {"listChanged": False}},
    "clientInfo": {"name": "xz-mcp-broker", "version": "0.0.1"},
}


class Peer:
    """One connection of the tools' server."""

    def __init__(self, socket, faults):
        self.socket = socket
        self._faults = faults
        self._ids = itertools.count()
        self._waiting = {}

    async def listen(self):
        async for frame in self.socket:
            message = json.loads(frame)
            answer = self._waiting.pop(repr(message.get("id")), None)
            if not isinstance(frame, str) or message.get("jsonrpc") != "2.0" or answer is None:
                self._faults.append(f"not a text frame that answers a request: {frame!r}")
            else:
                answer.set_result(message)

    async def send(self, method, *, id=None, binary=False, **fields):
        """Gives a future of the answer. Ids count from 0."""
        id = next(self._ids) if id is None else id
        answer = self._waiting[repr(id)] = asyncio.Future()
        frame = (
            json.dumps({"id": id, "jsonrpc": "2.0", "method": method, **fields}, ensure_ascii=False) + "\n"
        )
        await self.socket.send(frame.encode() if binary else frame)
        return answer

    async def request(self, method, **options):
        answer = await (await self.send(method, **options))
        assert "error" not in answer, answer
        return answer["result"]

    async def handshake(self):
        assert (await self.request("initialize", params=INITIALIZE))["protocolVersion"] == "2024-11-05"
        await self.socket.send('{"jsonrpc": "2.0", "method": "notifications/initialized"}')
        tools = (await self.request("tools/list", params={}))["tools"]
        for schema in (tool["inputSchema"] for tool in tools):
            assert set(schema) == {"type", "properties", "required"}
            assert all(each["type"] == "string" for each in schema["properties"].values())
        return [tool["name"] for tool in tools]

    async def call(self, name, **arguments):
        params = {"name": name, "arguments": arguments or None, "serialNumber": None}
        [item] = (await self.request("tools/call", params=params))["content"]
        assert len(item["text"].encode()) <= LARGEST_TEXT
        return item["text"]


class FakeAccessPoint:
    def __init__(self):
        self.faults = []
        self.peers = asyncio.Queue()

    async def __aenter__(self):
        self._server = await serve(self._take, "127.0.0.1", 0)
        self.base = f"ws://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/mcp/"
        self.url = f"{self.base}?token={TOKEN}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self._server.wait_closed()

    async def _take(self, socket):
        if socket.request.path != f"/mcp/?token={TOKEN}":
            return await socket.close(1008, f"invalid {socket.request.path}")
        self.peers.put_nowait(peer := Peer(socket, self.faults))
        try:
            return await peer.listen()
        except ConnectionClosed:
            return None
