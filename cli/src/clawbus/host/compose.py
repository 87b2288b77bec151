"""Sets up a home for Docker Compose, where each service and the broker has a container."""

from pathlib import Path

from clawbus.host.broker import server_config
from clawbus.setup.new_home import allow_output, prepare_bus_token, prepare_home
from clawbus_common.home import durable
from clawbus_common.home.paths import Home


def prepare_stack(home: Home, *, desktop: bool, bus_only: bool) -> None:
    """Sets up the home, or only its bus token, and writes the config of the stack's NATS server."""
    if bus_only:
        prepare_bus_token(home)
    else:
        prepare_home(home)
        if desktop:
            allow_output(home, "~/Desktop", unless_set=True)
    settings = server_config("0.0.0.0:4222", Path("/data"), home.bus_token_file.read_text().strip())
    durable.write(home.run / "nats-stack.conf", f'{settings}http: "127.0.0.1:8222"\n')
