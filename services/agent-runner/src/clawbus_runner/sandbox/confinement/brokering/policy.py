"""Works out, in the runner, where an agent's roster is and where its servers listen."""

import hashlib
from pathlib import Path

from clawbus_runner.sandbox.plan import BrokerPolicy


def broker_policy(home_root: Path, agent_id: str, proxy: Path, *, on_host: bool) -> BrokerPolicy:
    roster = roster_folder(home_root, agent_id)
    return BrokerPolicy(roster=str(roster), addresses=_addresses(roster) if on_host else [], proxy=str(proxy))


def roster_folder(home_root: Path, agent_id: str) -> Path:
    return home_root / "run" / "workbench" / "rosters" / agent_id


def _addresses(roster: Path) -> list[str]:
    """Returns an agent's two addresses on the host's loopback. The second stands for IPv6.

    On these, its servers are not open to the LAN, and cannot pass for a server of the host's that is down.
    """
    first, second, third = hashlib.sha256(bytes(roster)).digest()[:3]
    return [f"127.{first % 128 + 64}.{second}.{third % 126 * 2 + offset}" for offset in (1, 2)]
