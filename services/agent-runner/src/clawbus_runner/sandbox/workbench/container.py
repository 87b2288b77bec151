"""The program of Compose's `workbench` container. Its one argument is `serve` or `health`."""

import os
import sys
from pathlib import Path

from clawbus_runner.sandbox.plan import python_running
from clawbus_runner.sandbox.workbench.protocol import CONTAINER, HolderFolder


def answers(home_root: Path) -> bool:
    """Says whether the container's holder takes requests."""
    try:
        HolderFolder(home_root, CONTAINER).ask({"kind": "ping"}).close()
    except OSError:
        return False
    return True


def serve() -> None:
    from clawbus_runner.sandbox.workbench.holder import serve_container

    serve_container(Path(sys.argv[1]))


def main() -> None:
    home_root = os.environ["CLAWBUS_HOME"]
    if sys.argv[1:] == ["health"]:
        sys.exit(not answers(Path(home_root)))
    # Each monitor is a fork of the holder, so that starts afresh with neither packages nor variables.
    argv = [*python_running("clawbus_runner.sandbox.workbench.container", "serve"), home_root]
    os.execve(argv[0], argv, {"LC_ALL": "C.UTF-8"})


if __name__ == "__main__":
    main()
