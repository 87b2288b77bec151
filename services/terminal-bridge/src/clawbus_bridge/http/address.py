"""Where the bridge listens."""

from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError


def address(config: LiveConfig) -> tuple[str, int]:
    if override := config.environment.get("CLAWBUS_LISTEN"):
        host, _, port = override.rpartition(":")
        if not port.isdecimal():
            raise ClawbusError("CLAWBUS_LISTEN must be host:port, such as 127.0.0.1:18789.")
        return host, int(port)
    gateway = config.current.gateway
    return "0.0.0.0" if gateway.bind == "lan" else "127.0.0.1", gateway.port
