"""The hosts that a grant names: how they are written, and which need no question or cannot be granted."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.schema import Config
from clawbus_common.errors import ClawbusError
from clawbus_runner.proxy.registries import registries_of
from clawbus_runner.web.addresses import authority, is_listed, literal, may_be_public

_NAME = re.compile(r"(\*\.[a-z0-9_-]+\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")


def host_entry(text: str) -> str:
    """Returns a host or a URL as `name`, `name:port` or `*.name`. Raises `ClawbusError` if it is neither."""
    text = text.strip()
    with suppress(ValueError):
        if ":" in text and (address := literal(text)) and address.version == 6:
            return authority(str(address))
        url = urlsplit(text if "://" in text else f"//{text}")
        host = (url.hostname or "").rstrip(".")
        if (address := literal(host)) is not None:
            return authority(str(address), url.port)
        if _NAME.fullmatch(name := host.encode("idna").decode()):
            return authority(name, url.port)
    raise ClawbusError(f"{text[:80]!r} is not a host. Write it like example.com or *.example.com.")


def is_registry(entry: str, live: LiveConfig) -> bool:
    """Says whether commands reach a host without a grant."""
    host, port = named_host(entry)
    registries = registries_of(live)
    return any(registries.find(host, each) for each in ([port] if port else [443, 80]))


def host_problem(entry: str, config: Config) -> str | None:
    """Returns, for the model, why a grant of this host would not open it, or None if it would."""
    host, port = named_host(entry)
    allowed = config.tools.web.fetch.allowed_hosts
    if not port:
        allowed = tuple(re.sub(r"^(\[.*\]|[^:]*):[0-9]+$", r"\1", each) for each in allowed)
    if may_be_public(host.replace("*", "any")) or is_listed(host, port or 0, allowed):
        return None
    return (
        f"{entry} is a private or local address. The owner must first list it in tools.web.fetch.allowHosts. "
        "Servers that your own commands start need no grant."
    )


def named_host(entry: str) -> tuple[str, int | None]:
    """Returns the host of an entry, and its port if it has one."""
    url = urlsplit(f"//{entry}")
    return url.hostname or "", url.port
