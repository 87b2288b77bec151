"""Forks a command, and confines it before its first instruction."""

import os
import signal
import socket
import sys
from typing import NoReturn

from clawbus_runner.sandbox.confinement import landlock, libc, seatbelt, seccomp, syscalls
from clawbus_runner.sandbox.plan import CommandPlan, SandboxPolicy

CANNOT_START = 126


def launch(plan: CommandPlan, stdin: int, output: int) -> tuple[int, int | None]:
    """Starts the command. Returns its process id and, under seccomp, the descriptor for `SeccompNotifier`."""
    ours, theirs = socket.socketpair()
    if not (pid := os.fork()):
        try:
            _exec_confined(plan, stdin, output, theirs)
        except BaseException as error:
            os.write(output, f"The command could not be started: {error}\n".encode(errors="replace"))
        finally:
            os._exit(CANNOT_START)
    theirs.close()
    with ours:
        listeners = socket.recv_fds(ours, 1, 1)[1]
    return pid, listeners[0] if listeners else None


def _exec_confined(plan: CommandPlan, stdin: int, output: int, monitor: socket.socket) -> NoReturn:
    os.setsid()
    for source, target in ((stdin, 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.chdir(plan["workdir"])
    argv, policy = plan["argv"], plan["policy"]
    if sys.platform == "linux":
        if policy:
            landlock.restrict(policy)
            listener = seccomp.restrict(policy, watch_programs=plan["git"]["programs"] is not None)
            socket.send_fds(monitor, [b"."], [listener])
        libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)
    elif policy:
        argv = seatbelt.wrap(argv, policy)
    os.execve(argv[0], argv, plan["environment"])


def probe() -> None:
    """Confines this process for good, and prints Landlock's version if that worked."""
    if os.uname().machine in syscalls.ARCHITECTURES and sys.maxsize > 2**32:
        policy = SandboxPolicy(readable=[], writable=[], network=False, landlock=landlock.version())
        landlock.restrict(policy)
        seccomp.restrict(policy, watch_programs=False)
        print(policy["landlock"])
