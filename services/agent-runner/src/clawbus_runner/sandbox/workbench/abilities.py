"""What this machine's workbench can and cannot do."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from clawbus_runner.sandbox.confinement import readable_paths
from clawbus_runner.sandbox.plan import Isolation


@dataclass(frozen=True)
class Abilities:
    """What a confined command has besides its folders and its lasting HOME."""

    confined: bool
    """If not, every command needs approval, and then runs unconfined."""
    private_system: bool
    """/tmp, /dev/shm and /proc of its own: ps and multiprocessing work."""
    private_network: bool
    """A loopback of its own, and on it the proxy to the registries and to granted hosts."""
    limits: bool
    """Memory and process counts are limited, and daemons outlive their command."""
    in_container: bool = False
    """All agents share one container, with its /tmp. Only the host's folders that are mounted exist."""
    network_leaves_workbench: bool = False
    """A command with the grant `network` keeps its HOME, but has no /tmp, /proc or Unix sockets."""


def abilities() -> Abilities:
    """Returns what commands get here. The first call tries confinement out, which starts processes."""
    confined = readable_paths.landlock_version() is not None
    on_linux = confined and sys.platform == "linux"
    private = confined and isolation() != "none"
    return Abilities(
        confined,
        private,
        on_linux,
        on_linux,
        isolation() == "container",
        on_linux and isolation() != "namespaces",
    )


def isolation(*, outside_container: bool = False) -> Isolation:
    """Returns what sets a confined command apart from the host here."""
    if os.environ.get("CLAWBUS_WORKBENCH") == "container":
        return "none" if outside_container else "container"
    return "namespaces" if sys.platform == "linux" and readable_paths.has_namespaces() else "none"


def is_unmounted(folder: Path) -> bool:
    """Says whether a folder would be made in one container alone, where neither commands nor the owner see it."""
    if os.environ.get("CLAWBUS_WORKBENCH") != "container" or os.path.lexists(folder):
        return False
    return not any(map(os.path.ismount, folder.parents[:-1]))
