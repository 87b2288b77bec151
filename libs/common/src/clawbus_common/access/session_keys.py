"""Session keys, in OpenClaw's spelling: `agent:<agent id>:<rest>`."""

import re
from typing import Literal

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

LONGEST_KEY = 512

# Clawbus makes these sessions itself; a caller who wrote into one could pose as a sub-agent or a job.
RESERVED = ("subagent:", "cron:", "acp:", "hook:", "colleague:")
FORK = re.compile(r"(fork|rerun):[0-9a-f]{12}")


def key_for(agent_id: str, rest: str = "main") -> str:
    """Returns the key of an agent's session, by default its main one."""
    return f"agent:{agent_id}:{rest}"


def split(key: str) -> tuple[str | None, str]:
    """Returns the agent that a key names, if any, and the rest."""
    match key.split(":", 2):
        case [prefix, agent_id, rest] if prefix.lower() == "agent":
            return agent_id.lower(), rest
    return None, key


def is_reserved(key: str) -> bool:
    """Whether a key is of a kind that only Clawbus makes."""
    return split(key)[1].startswith(RESERVED)


def fork_key(agent_id: str, kind: Literal["fork", "rerun"], name: str) -> str:
    """Returns the key of a fork. `name` is 12 hexadecimal digits."""
    return key_for(agent_id, f"{kind}:{name}")


def is_fork(key: str) -> bool:
    return bool(FORK.fullmatch(split(key)[1]))


def check_chosen(rest: str) -> None:
    """Refuses a session name that a caller may not choose."""
    if not rest or len(rest) > LONGEST_KEY or not rest.isprintable():
        raise ClawbusError(tr("A session's name must be 1 to {most} printable characters.", most=LONGEST_KEY))
    if rest.lower().startswith(RESERVED):
        raise ClawbusError(
            tr(
                "Session keys that start with {prefixes} are reserved. Choose another.",
                prefixes=", ".join(RESERVED),
            )
        )
