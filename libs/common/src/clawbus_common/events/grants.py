"""What a command or a file tool may do beyond its confinement."""

from typing import Literal

from clawbus_common.events.base import Frozen


class Grant(Frozen):
    prefix: str = ""
    """The words that a command must start with. Empty means any command, and the file tools too."""
    exact: bool = False
    """Nothing may follow the prefix."""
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


class AccessGranted(Frozen):
    """On `control.grants.*`: the owner has granted this to all the work that the origin's message causes."""

    type: Literal["access.granted"] = "access.granted"
    session_key: str
    """The session that asked."""
    grant: Grant


class QuestionReserved(Frozen):
    """On `control.grants.*`: this call is the next of its task to ask the owner, and other sessions wait."""

    type: Literal["question.reserved"] = "question.reserved"
    session_key: str
    request: str
