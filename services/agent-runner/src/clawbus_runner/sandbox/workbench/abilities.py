"""What this machine's workbench can and cannot do."""

from dataclasses import dataclass

from clawbus_runner.sandbox.confinement import readable_paths


@dataclass(frozen=True)
class Abilities:
    """What a confined command has besides its folders and its lasting HOME."""

    confined: bool
    """If not, every command needs approval, and then runs unconfined."""
    private_system: bool
    """/tmp, /dev/shm, /proc, Unix sockets and terminals of its own: ps, tmux and multiprocessing work."""
    private_network: bool
    """A loopback of its own, and on it the proxy to the registries and to granted hosts."""
    limits: bool
    """Memory and process counts are limited, and daemons outlive their command."""


def abilities() -> Abilities:
    """Returns what commands get here. The first call tries confinement out, which starts processes."""
    confined = readable_paths.landlock_version() is not None
    return Abilities(confined, private_system=False, private_network=False, limits=False)
