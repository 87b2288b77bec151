"""Checks a home before its gateway is started in the background, where nobody would see an error."""

import os
import re

from clawbus.host.nats_server.installing import find_or_install
from clawbus.setup.new_home import prepare_home
from clawbus_common.bus.connection import outside_url
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

SETTING = re.compile(
    r"_API_KEY$|^TELEGRAM_BOT_TOKEN$|^CLAWBUS_(?!HOME$)|^OTEL_|^HF_|^(?i:https?|all)_(?i:proxy)$"
)


def ready_home(home: Home) -> LiveConfig:
    """Sets up the home if it is new, loads its config, and makes sure that there is a NATS server."""

    if os.geteuid() == 0 and home.root.exists() and home.root.stat().st_uid != 0:
        raise ClawbusError(
            tr(
                "{home} is not root's, and root's gateway would fill it with files that its owner "
                "cannot read. Run this as its owner, without sudo.",
                home=home.root,
            )
        )
    config = prepare_home(home)
    if not outside_url(config):
        find_or_install(home)  # Here, where its progress can be seen.
    return config


def variables_only_in_shell(home: Home) -> list[str]:
    """Returns the settings in this shell that `.env` lacks, and that a system service would therefore not get."""
    stored = home.env_file.read_text(encoding="utf-8", errors="replace") if home.env_file.exists() else ""
    return [n for n in os.environ if SETTING.search(n) and not re.search(rf"\b{re.escape(n)}\s*=", stored)]
