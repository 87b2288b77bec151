"""Where the bridge listens."""

from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr


def address(config: LiveConfig) -> tuple[str, int]:
    """Returns the host and the port, from `CLAWBUS_LISTEN` or else from the config."""
    if override := config.environment.get("CLAWBUS_LISTEN"):
        host, _, port = override.rpartition(":")
        if not port.isdecimal():
            raise ClawbusError(tr("CLAWBUS_LISTEN must be host:port, such as 127.0.0.1:18789."))
        return host, int(port)
    gateway = config.current.gateway
    return "0.0.0.0" if gateway.bind == "lan" else "127.0.0.1", gateway.port
