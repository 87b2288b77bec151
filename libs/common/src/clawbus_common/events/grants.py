"""What a command may do beyond its confinement."""

from clawbus_common.events.base import Frozen


class Grant(Frozen):
    prefix: str = ""
    """The words that a command must start with. Empty means any command, and the file tools too."""
    network: bool = False
    folders: tuple[str, ...] = ()
    """Absolute paths to read and write."""
    files: tuple[str, ...] = ()
    """Absolute paths of single files, for the file tools."""
    hosts: tuple[str, ...] = ()
    """Lower-case names to reach through the proxy. `*.example.org` means every name under it."""
    env: tuple[str, ...] = ()
    """Names of variables; never their values."""
    git_credentials: bool = False
    unconfined: bool = False
