"""Imports the product once, then forks a `clawbus` command for each request from `forks.py`.

A request arrives on standard input as four file descriptors: a socket and the command's standard streams.
The socket carries a line of JSON here, and back the process id and, at the end, the exit status.
"""

import atexit
import gc
import json
import os
import pkgutil
import select
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module

from tests.support.paths import ROOT

READY = "ready\n"
SAVE_AND_DIE = signal.SIGUSR2
"""Stands in for kill -9 while coverage is measured, which would lose what the process has run."""
NOT_PRELOADED = {"numpy", "pyarrow", "lancedb", "onnxruntime", "ctranslate2", "mistralrs", "av"}
"""They start threads, which a fork would lack."""


class NotPreloaded(BaseException):
    """Not an `ImportError`, which a library would take to mean that the module is not installed."""

    @classmethod
    def find_spec(cls, name, *_):
        if name in NOT_PRELOADED:
            raise cls


def measuring():
    """The coverage measurement that `scripts/test --coverage` has started in this process, if any."""
    coverage = sys.modules.get("coverage")
    return coverage and coverage.Coverage.current()


def save_coverage():
    if measurement := measuring():
        measurement.save()


def _save_and_die(*_):
    try:
        save_coverage()
    finally:
        signal.raise_signal(signal.SIGKILL)


def preload():
    """Imports each module of the product that needs nothing in `NOT_PRELOADED`."""
    from clawbus_runner.service import warm_up

    warm_up()
    sys.meta_path.insert(0, NotPreloaded)
    for source in (*ROOT.glob("*/src"), *ROOT.glob("libs/*/src"), *ROOT.glob("services/*/src")):
        for file in sorted(source.rglob("[!_]*.py")):
            with suppress(NotPreloaded):
                import_module(".".join(file.relative_to(source).with_suffix("").parts))
    sys.meta_path.remove(NotPreloaded)


def serve():
    """Returns a request in each child, and `None` in the server once its client has gone."""
    control = socket.socket(fileno=os.dup(0))
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    children = {}
    while True:
        if woken in select.select([control, woken], [], [])[0]:
            woken.recv(4096)
            _report_exits(children)
            continue
        _, descriptors, *_ = socket.recv_fds(control, 1, 4)
        if not descriptors:
            for pid in children:
                os.kill(pid, signal.SIGKILL)
            return None
        client, streams = socket.socket(fileno=descriptors[0]), descriptors[1:]
        with client.makefile("rb") as lines:
            request = json.loads(lines.readline())
        if pid := os.fork():
            children[pid] = client
            for stream in streams:
                os.close(stream)
            continue
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        client.sendall(b"%d\n" % os.getpid())
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        for each in (control, woken, waker, client, *children.values()):
            each.close()
        return request


def _report_exits(children):
    for pid in list(children):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with children.pop(pid) as client, suppress(BrokenPipeError):
                client.sendall(b"%d" % os.waitstatus_to_exitcode(status))


def run_command(request, set_by_imports):
    """Does what the `clawbus` executable would, and returns its exit status."""
    from clawbus.main import main
    from clawbus_common.config.loading import STARTING_ENVIRONMENT

    os.chdir(request["cwd"])
    for environment in (os.environ, STARTING_ENVIRONMENT):
        environment.clear()
        environment.update(request["env"])
    os.environ.update(set_by_imports)
    sys.argv, sys.orig_argv = request["argv"], [sys.executable, *request["argv"]]
    for patch in request["patches"]:
        pkgutil.resolve_name(patch)()
    try:
        main()
    except SystemExit as end:
        if isinstance(end.code, int | None):
            return end.code or 0
        print(end.code, file=sys.stderr)
        return 1
    return 0


def main():
    status = 1

    # The first to be registered runs last. Freeing all that was imported would take longer than most commands.
    @atexit.register
    def exit_at_once():
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        save_coverage()
        os._exit(status)

    before = set(os.environ.items())
    gc.disable()
    preload()
    gc.freeze()
    gc.enable()
    set_by_imports = dict(set(os.environ.items()) - before)
    if measuring():
        # Or else each fork would save the imports again.
        save_coverage()
        signal.signal(SAVE_AND_DIE, _save_and_die)
    print(end=READY, flush=True)
    request = serve()
    status = run_command(request, set_by_imports) if request else 0


if __name__ == "__main__":
    main()
