"""Forks a command, and confines it before its first instruction."""

import fcntl
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from clawbus_runner.sandbox.confinement import (
    home_links,
    landlock,
    libc,
    namespaces,
    seatbelt,
    seccomp,
    syscalls,
)
from clawbus_runner.sandbox.plan import CommandPlan, SandboxPolicy, bare_policy

CANNOT_START = 126


def launch(plan: CommandPlan, stdin: int, output: int, network: int | None) -> tuple[int, int | None]:
    """Starts the command. Returns its process id and, under seccomp, the descriptor for `SeccompNotifier`."""
    ours, theirs = socket.socketpair()
    if not (pid := os.fork()):
        try:
            _exec_confined(plan, stdin, output, theirs, network)
        except BaseException as error:
            os.write(output, f"The command could not be started: {error}\n".encode(errors="replace"))
        finally:
            os._exit(CANNOT_START)
    theirs.close()
    with ours:
        listeners = socket.recv_fds(ours, 1, 1)[1]
    return pid, listeners[0] if listeners else None


def _exec_confined(
    plan: CommandPlan, stdin: int, output: int, monitor: socket.socket, network: int | None
) -> NoReturn:
    os.setsid()
    for source, target in ((stdin, 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    if plan["terminal"]:
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    argv, policy = plan["argv"], plan["policy"]
    if sys.platform == "linux":
        if policy:
            _isolate(policy, network)
            landlock.restrict(policy)
            home_links.make(plan["links"])
            listener = seccomp.restrict(policy, watch_programs=plan["git"]["programs"] is not None)
            socket.send_fds(monitor, [b"."], [listener])
        libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)
    elif policy:
        if any(os.path.realpath(link) != target for link, target in plan["links"].items()):
            linking = [
                os.path.realpath(sys.executable),
                "-I",
                "-S",
                home_links.__file__,
                json.dumps(plan["links"]),
            ]
            needs = list(map(os.path.realpath, (sys.base_prefix, home_links.__file__)))
            subprocess.run(seatbelt.wrap(linking, {**policy, "readable": [*policy["readable"], *needs]}))
        argv = seatbelt.wrap(argv, policy)
    os.chdir(plan["workdir"])
    os.execve(argv[0], argv, plan["environment"])


def _isolate(policy: SandboxPolicy, network: int | None) -> None:
    # Should memory run out all the same, the kernel ends commands before the gateway.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    if network is not None:
        if not policy["network"]:
            namespaces.join_network(network)
        namespaces.show_only(policy)
        # Older kernels count all of the user's processes, and not only those in the user namespace.
        if policy["landlock"] >= 2:
            with suppress(ValueError):  # It is lower already.
                resource.setrlimit(resource.RLIMIT_NPROC, (2 * policy["most_processes"] + 400,) * 2)


def probe() -> None:
    """Confines this process for good, and prints Landlock's version if that worked."""
    if os.uname().machine in syscalls.ARCHITECTURES and sys.maxsize > 2**32:
        policy = bare_policy([], landlock.version())
        landlock.restrict(policy)
        seccomp.restrict(policy, watch_programs=False)
        print(policy["landlock"])
