"""Reads which host a TLS client asks for. A CDN serves many hosts at one address, and goes by that name."""

import asyncio
import ssl
from contextlib import suppress

HANDSHAKE = b"\x16"
LONGEST_HELLO = 64 * 1024


async def read_hello(reader: asyncio.StreamReader, data: bytes) -> tuple[bytes, str | None]:
    """Reads the start of a tunnel, of which `data` has arrived. Returns it, and the server's name if TLS gives one.

    Raises `ssl.SSLError` for a handshake that cannot be read.
    """
    data = data or await reader.read(LONGEST_HELLO)
    if not data.startswith(HANDSHAKE):
        return data, None
    names: list[str | None] = []
    context, incoming = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO()
    context.sni_callback = lambda _, name, __: names.append(name)
    handshake = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    incoming.write(data)
    while True:
        with suppress(ssl.SSLError):  # Having no certificate, it never gets further than the name.
            handshake.do_handshake()
        if names:
            return data, names[0] and names[0].lower().removesuffix(".")
        if len(data) > LONGEST_HELLO or not (more := await reader.read(LONGEST_HELLO)):
            raise ssl.SSLError("The handshake names no server.")
        incoming.write(more)
        data += more
