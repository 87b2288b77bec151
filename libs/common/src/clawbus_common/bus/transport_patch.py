"""The one patch of nats-py: a write to a connection that has just died is dropped, as plain asyncio drops it.

uvloop raises `RuntimeError` there instead. nats-py does not expect that, so it reaches callers as no bus error,
and during a reconnection it ends the reconnecting for good. nats-py has no way to pass in a transport.
`tests/unit/bus/test_transport_patch.py` fails when the library no longer needs this, or no longer fits it.
"""

import nats.aio.client
from nats.aio.transport import TcpTransport


class LenientTransport(TcpTransport):
    def write(self, payload: bytes) -> None:
        self.writelines([payload])

    def writelines(self, payload: list[bytes]) -> None:
        if self._io_writer and not self._io_writer.is_closing():
            self._io_writer.writelines(payload)


def apply() -> None:
    """Makes every later connection of this process use `LenientTransport`."""
    nats.aio.client.TcpTransport = LenientTransport  # type: ignore[attr-defined]
