"""Keeps a child process from outliving this one."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

PR_SET_PDEATHSIG = 1
# Not a `preexec_fn`, which would fork this process with its threads and run its libraries' fork hooks.
TIE = f"""
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl({PR_SET_PDEATHSIG}, signal.SIGKILL)
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""


def start_tied(command: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
    """Starts a child that Linux kills when this process ends. `options` go to `Popen`.

    It has a group of its own, so that Ctrl-C does not end it before this process has let go.
    """
    if sys.platform == "linux":
        command = [sys.executable, "-I", "-S", "-c", TIE, str(os.getpid()), *command]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0, **options)
