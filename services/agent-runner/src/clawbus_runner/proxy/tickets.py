"""A command's credentials for the proxy. They are signed and stored nowhere, so any runner can check them."""

import base64
import fcntl
import hmac
import json
import os
import secrets
from dataclasses import astuple, dataclass

from clawbus_common.home.paths import Home

KEY_BYTES = 32


@dataclass(frozen=True)
class Task:
    """The piece of work whose grants a command has."""

    session_key: str
    cause: str


@dataclass(frozen=True)
class Ticket:
    """Says which command is asking, and what it had been granted when it started."""

    agent: str
    task: Task
    command: str
    hosts: tuple[str, ...] = ()


def credentials(ticket: Ticket, home: Home) -> str:
    """Returns a ticket as the `user:password` of a URL."""
    user = _text(json.dumps(astuple(ticket), separators=(",", ":")).encode())
    return f"{user}:{_signature(user, home)}"


def ticket_in(header: bytes, home: Home) -> Ticket | None:
    """Returns the ticket in a Proxy-Authorization header, unless it is missing or not one of ours."""
    try:
        user, _, password = base64.b64decode(header.partition(b" ")[2]).decode("ascii").partition(":")
    except ValueError:
        return None
    if not hmac.compare_digest(password, _signature(user, home)):
        return None
    agent, task, command, hosts = json.loads(base64.urlsafe_b64decode(f"{user}=="))
    return Ticket(agent, Task(*task), command, tuple(hosts))


def _signature(user: str, home: Home) -> str:
    return _text(hmac.digest(_key(home), user.encode(), "sha256")[:15])


def _text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _key(home: Home) -> bytes:
    home.run.mkdir(mode=0o700, exist_ok=True)
    with os.fdopen(os.open(home.run / "proxy.key", os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if len(key := file.read()) < KEY_BYTES:
            key += (missing := secrets.token_bytes(KEY_BYTES - len(key)))
            file.write(missing)
        return key
