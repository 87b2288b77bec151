"""Tells the model what to ask for when, and only when, confinement is why a command failed."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from clawbus_runner.sandbox.plan import SandboxPolicy
from clawbus_runner.sandbox.planning import Launch

# These are the words of the C library, git and ssh.
_REFUSED_FILE = re.compile(
    r"No such file|Permission denied|Read-only file|not permitted|Directory nonexistent|does not exist"
    r"|ENOENT|EACCES|EROFS|没有那个文件|权限不够|只读文件系统"
)
_READ_ONLY = re.compile(r"Read-only file|EROFS|只读文件系统")
_NO_NETWORK = re.compile(
    r"Network is unreachable|ould not resolve host|failure in name resolution|ENETUNREACH|EAI_AGAIN|网络不可达"
)
_NO_PROXY = re.compile(
    r"(?:connect to|host=')\W*127\.0\.0\.1\W+port\W3128|connect EPERM|Errno 1\] Operation not"
)
_NO_CREDENTIALS = re.compile(r"could not read (?:Username|Password) for|Permission denied \(publickey")
_PATH = re.compile(r"""['"‘`](~?/[^'"’`\n]+)['"’`]|(?<![\w/.:~])(~?/[^\s:'"’`,)]+)""")
MOST_LINES = 40
APART = "Since a grant names it, it ran without the settings and programs in your HOME."


def hint(launch: Launch, output: str, grantable: Callable[[Path], bool]) -> str:
    """Returns advice on a failed command's output, or nothing if confinement does not explain it."""
    if not (policy := launch.plan["policy"]):
        return ""
    refusals = [line[:1000] for line in output.splitlines() if _REFUSED_FILE.search(line)][-MOST_LINES:]
    home, advice = launch.plan["environment"]["HOME"], []
    paths = [(path, line) for line in refusals for path in _paths(line.replace(home, "~"))]
    if outside := [path for path, line in paths if _is_withheld(path, line, policy) and grantable(path)]:
        advice.append(f"{outside[0]} is outside your folders. To ask the owner, set needs.folders.")
    elif launch.trust == "apart" and any(home in line for line in refusals):
        advice.append(APART)
    elif any(_READ_ONLY.search(line) and path.is_relative_to("/usr") for path, line in paths):
        advice.append("The system is read-only. Install into ~/.local.")
    if not policy["network"]:
        if (
            policy["isolation"] == "none"
            and not policy["broker"]
            and (_NO_NETWORK.search(output) or _NO_PROXY.search(output))
        ):
            advice.append("It had no network. To ask the owner, set needs.network.")
        elif _NO_NETWORK.search(output):
            advice.append("Only HTTP_PROXY leads out. For a program that cannot use it, set needs.network.")
    if launch.git_environment is None and _NO_CREDENTIALS.search(output):
        advice.append("For the owner's git credentials, set needs.gitCredentials.")
    return " ".join(advice)


def _paths(line: str) -> Iterator[Path]:
    for quoted, bare in _PATH.findall(line):
        if "\0" not in (written := quoted or bare):
            yield Path(os.path.normpath(os.path.expanduser(written)))  # noqa: PTH111 - never raises


def _is_withheld(path: Path, line: str, policy: SandboxPolicy) -> bool:
    """Says whether a path would have served outside confinement."""
    allowed = [*policy["writable"], "/proc", "/sys", "/dev", "/usr"]
    allowed += [] if _READ_ONLY.search(line) else policy["readable"]
    if any(path.is_relative_to(root) for root in allowed):
        return False
    if path.parent == Path("/tmp"):
        return os.path.isdir(path)  # noqa: PTH112 - never raises
    # It may have been meant to make the file.
    is_new_file = path.parent not in (Path("/"), Path.home().resolve()) and os.path.isdir(path.parent)  # noqa: PTH112
    return os.path.exists(path) or is_new_file  # noqa: PTH110 - these never raise
