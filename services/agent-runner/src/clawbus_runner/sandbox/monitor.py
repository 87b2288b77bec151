"""The process that runs one command: it stores the output, enforces the limits and watches over all descendants.

It reads its plan from a connection to the runner, and ends the command when that closes, unless it was released first.
It stays for as long as the command's daemons may. It runs with `-I -S`, so neither it nor what it imports may use a
third-party package.
"""

import fcntl
import json
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from clawbus_common.home import durable
from clawbus_common.home.command_folder import CommandFolder
from clawbus_runner.sandbox import command_output
from clawbus_runner.sandbox.command_streams import Streams
from clawbus_runner.sandbox.confinement import home_links, libc, namespaces, process_tree
from clawbus_runner.sandbox.confinement.launch import launch
from clawbus_runner.sandbox.confinement.seccomp_notify import SeccompNotifier
from clawbus_runner.sandbox.git_access.git_stub import SOCKET_VARIABLE
from clawbus_runner.sandbox.plan import CommandPlan

MOST_OUTPUT_MIB = 64
POLL_SECONDS = 0.1
STOPPED = "It was stopped."
END_DAEMONS, TOO_MUCH_MEMORY, TOO_MANY_PROCESSES = signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2
"""How a holder speaks to its monitors."""
_ENDINGS = {
    signal.SIGTERM: STOPPED,
    TOO_MUCH_MEMORY: "It was ended at the workbench's limit on memory (tools.exec.memoryMb).",
    TOO_MANY_PROCESSES: "It was ended at the workbench's limit on processes (tools.exec.maxProcesses).",
}
SIGNALS = (END_DAEMONS, *_ENDINGS)


class CommandMonitor:
    """Runs one command to its end, and writes the result into the command's folder."""

    def __init__(self, plan: CommandPlan, runner: socket.socket, network: int | None) -> None:
        self._plan = plan
        self._runner = runner
        self._network = network
        self._command = CommandFolder(Path(plan["folder"]))
        self._output_writer = command_output.OutputWriter(self._command.output, plan["secrets"])
        self._streams = Streams(self._command, takes_input=plan["takes_input"], terminal=plan["terminal"])
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], object]] = {}
        self._next_look = 0.0
        self._groups: list[int] = []
        self._cut_short = ""
        self._daemons = plan["daemons"]
        self._notifier: SeccompNotifier | None = None

    def run(self, git: list[int]) -> None:
        """`git` holds the command's socket for credentials, and the pipe that tells the passwords given on it."""
        code, notes, daemons = None, [], False
        try:
            code = self._wait_for(self._start(git))
            # Outside confinement, the owner's tools may start daemons, as they would from a terminal.
            if code is not None and not self._plan["policy"]:
                self._groups.clear()
            elif code is not None and process_tree.reap()[1] and not (daemons := self._daemons_may_stay()):
                notes.append("What it left running was ended; use background for that.")
        except Exception as error:
            self._cut_short = f"It was ended by a fault: {error!r}."
        if self._groups and not daemons:
            process_tree.kill_all(self._groups)
        # A daemon may never stop writing.
        most = self._output_writer.size + (1 << 20) if daemons else MOST_OUTPUT_MIB << 20
        while self._output_writer.size < most and self._read_output():
            pass
        self._output_writer.write(b"", last=True)
        if self._notifier and (refused := self._notifier.refused_programs):
            notes.append(f"Beside git's credentials only git may run, so not: {', '.join(refused)[:200]}.")
        if lasting := self._plan["lasting_home"]:
            home_links.keep_work(Path(self._plan["environment"]["HOME"]), Path(lasting), self._plan["links"])
        policy = self._plan["policy"]
        try:  # The result is logged next, and must not outlast the files that the command wrote.
            durable.sync_file_systems(policy["writable"] if policy else [self._plan["workdir"], Path.home()])
        except OSError as error:
            notes.append(f"The disk may not hold what it wrote: {error.strerror}.")
        self._command.finish(code, " ".join([self._cut_short, *notes]).strip())
        self._command.remove_scratch()
        if daemons:
            self._watch_daemons()

    def _start(self, git: list[int]) -> int:
        plan, policy = self._plan, self._plan["policy"]
        process_tree.adopt_orphans()
        if policy and policy["shared"] and sys.platform == "linux":
            libc.call("prctl", libc.PR_SET_NAME, process_tree.OPEN_MONITOR, 0, 0, 0)
        self._watch(self._runner.fileno(), self._read_runner)
        self._watch_signals()
        if git:
            os.set_inheritable(git[0], True)
            plan["environment"][SOCKET_VARIABLE] = str(git[0])
            self._watch(git[1], lambda: self._hide_passwords(git[1]))
        self._watch(self._streams.output, self._read_output)
        pid, listener = launch(plan, *self._streams.theirs, self._network)
        self._groups.append(pid)
        for descriptor in {*self._streams.theirs, *git[:1]}:
            os.close(descriptor)
        if self._network is not None:
            namespaces.join_network(self._network)
            # Taking the command's mounts down is slow. Held like this, it waits until the runner has its result.
            with suppress(OSError):
                os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
        if listener is not None and policy:
            self._notifier = SeccompNotifier(listener, policy, plan["git"])
            self._watch(listener, self._notifier.answer_one)
        return pid

    def _wait_for(self, pid: int) -> int | None:
        deadline = time.monotonic() + self._plan["seconds"]
        while (code := process_tree.reap()[0].get(pid)) is None and not self._cut_short:
            self._serve()
            if time.monotonic() > deadline:
                self._cut_short = f"It was ended at its time limit of {self._plan['seconds']:g} s."
            if self._output_writer.size >= MOST_OUTPUT_MIB << 20:
                self._cut_short = f"It was ended at the limit of {MOST_OUTPUT_MIB} MiB of output."
        return None if self._cut_short else code

    def _daemons_may_stay(self) -> bool:
        return self._daemons == "stay" or (self._daemons == "task" and self._command.task_file.exists())

    def _watch_daemons(self) -> None:
        """Tells the runner that the command has ended, and goes on serving what it has left running."""
        try:
            with self._command.daemons_file.open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                self._unwatch(self._runner.fileno())
                os.dup2(1, 2)
                self._runner.close()
                while process_tree.reap()[1] and not self._cut_short and self._daemons_may_stay():
                    self._serve()
                process_tree.kill_all([])
        except OSError:
            process_tree.kill_all([])

    def _serve(self) -> None:
        ready = dict(self._poll.poll(POLL_SECONDS * 1000))
        # In the order of watching, so that a password is known before the output that holds it.
        for descriptor, handler in list(self._handlers.items()):
            if ready.get(descriptor, 0) & select.POLLIN:
                handler()
            elif descriptor in ready:
                self._unwatch(descriptor)
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + POLL_SECONDS
            self._streams.feed_input()
            if self._notifier:
                self._notifier.tidy()
            if self._command.stop_file.exists() or not self._command.folder.exists():
                self._cut_short = STOPPED

    def _watch(self, descriptor: int, handler: Callable[[], object]) -> None:
        self._handlers[descriptor] = handler
        self._poll.register(descriptor, select.POLLIN)

    def _unwatch(self, descriptor: int) -> None:
        if self._handlers.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def _watch_signals(self) -> None:
        def take(number: int, _: object) -> None:
            if number == END_DAEMONS:
                self._daemons = "end"
            else:
                self._cut_short = _ENDINGS[signal.Signals(number)]

        woken = process_tree.wake_on_signals()
        for number in SIGNALS:
            signal.signal(number, take)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        self._watch(woken, lambda: os.read(woken, 4096))

    def _read_runner(self) -> None:
        """Stops the command if the runner has closed the connection. Any data there releases it instead."""
        if not self._runner.recv(64):
            self._cut_short = STOPPED
        self._unwatch(self._runner.fileno())

    def _read_output(self) -> bool:
        if data := self._streams.read():
            self._output_writer.write(data)
        elif data is not None:
            self._unwatch(self._streams.output)
        return bool(data)

    def _hide_passwords(self, pipe: int) -> None:
        for password in os.read(pipe, 65536).decode(errors="replace").splitlines():
            self._output_writer.hide(password)


def receive(connection: socket.socket, size: int, most: int) -> tuple[bytes, list[int]]:
    """Receives data with descriptors, which no program that is started later inherits."""
    data, descriptors, _, _ = socket.recv_fds(connection, size, most)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return data, descriptors


def run(runner: socket.socket, network: int | None) -> None:
    """Runs the command that a runner sends. `network` is the namespace of the workbench's loopback."""
    # The plan has its length before it, so that a release that follows stays unread.
    length, descriptors = receive(runner, 10, 3)
    if not length:
        return
    lock, *git = descriptors
    os.dup2(lock, 2)
    os.close(lock)
    data = b""
    while len(data) < int(length):
        data += runner.recv(int(length) - len(data)) or sys.exit(1)
    CommandMonitor(json.loads(data), runner, network).run(git)
    # The lock goes before the connection does, so that a runner which is woken finds the command ended.
    os.dup2(1, 2)
    runner.close()


def main() -> None:
    """Runs one command outside any workbench. The connection to the runner is stdin."""
    run(socket.socket(fileno=0), None)
