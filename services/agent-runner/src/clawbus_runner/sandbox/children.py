"""Starts the sandbox's own Python programs: holders, monitors and the server of git's credentials."""

import subprocess
import threading
from collections.abc import Mapping, Sequence

from clawbus_runner.sandbox.plan import python_running


def start(
    module: str,
    arguments: Sequence[str] = (),
    *,
    stdin: int,
    stdout: int = subprocess.DEVNULL,
    environment: Mapping[str, str] | None = None,
) -> None:
    """Runs a module's `main` in a session of its own, so that it may outlive this process."""
    # Not asyncio's subprocess, which kills what is still running when the loop closes.
    child = subprocess.Popen(
        [*python_running(module), *arguments],
        stdin=stdin,
        stdout=stdout,
        stderr=subprocess.DEVNULL,
        env=environment or {"LC_ALL": "C.UTF-8"},
        cwd="/",
        start_new_session=True,
    )
    threading.Thread(target=child.wait, daemon=True).start()
