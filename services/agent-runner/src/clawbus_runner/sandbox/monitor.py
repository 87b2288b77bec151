"""The process that runs one command: it stores the output, enforces the limits and ends all descendants.

It reads its plan from stdin, and ends the command when stdin closes, unless it was released first. It runs with
`-I -S`, so neither it nor what it imports may use a third-party package.
"""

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
from clawbus_runner.sandbox.confinement import process_tree
from clawbus_runner.sandbox.confinement.launch import launch
from clawbus_runner.sandbox.confinement.seccomp_notify import SeccompNotifier
from clawbus_runner.sandbox.git_access import git_credentials
from clawbus_runner.sandbox.git_access.git_stub import SOCKET_VARIABLE
from clawbus_runner.sandbox.plan import CommandPlan

MOST_OUTPUT_MIB = 64
POLL_SECONDS = 0.1
STOPPED = "It was stopped."


class CommandMonitor:
    """Runs one command to its end, and writes the result into the command's folder."""

    def __init__(self, plan: CommandPlan) -> None:
        self._plan = plan
        self._command = CommandFolder(Path(plan["folder"]))
        self._output_writer = command_output.OutputWriter(self._command.output, plan["secrets"])
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], object]] = {}
        self._groups: list[int] = []
        self._cut_short = ""
        self._input: int | None = None
        self._input_sent = 0
        self._notifier: SeccompNotifier | None = None

    def run(self) -> None:
        code, notes = None, []
        try:
            code = self._wait_for(self._start())
            # Outside confinement, the owner's tools may start daemons, as they would from a terminal.
            if code is not None and not self._plan["policy"]:
                self._groups.clear()
            elif code is not None and process_tree.reap()[1]:
                notes.append("What it left running was ended; use background for that.")
        except Exception as error:
            self._cut_short = f"It was ended by a fault: {error!r}."
        if self._groups:
            process_tree.kill_all(self._groups)
        with suppress(OSError):
            while self._output_writer.size < MOST_OUTPUT_MIB << 20 and self._read_output():
                pass
        self._output_writer.write(b"", last=True)
        if self._notifier and (refused := self._notifier.refused_programs):
            notes.append(f"Beside git's credentials only git may run, so not: {', '.join(refused)[:200]}.")
        policy = self._plan["policy"]
        try:  # The result is logged next, and must not outlast the files that the command wrote.
            durable.sync_file_systems(policy["writable"] if policy else [self._plan["workdir"], Path.home()])
        except OSError as error:
            notes.append(f"The disk may not hold what it wrote: {error.strerror}.")
        self._command.finish(code, " ".join([self._cut_short, *notes]).strip())
        self._command.remove_scratch()

    def _start(self) -> int:
        plan = self._plan
        process_tree.adopt_orphans()
        self._watch(0, self._read_runner_pipe)
        self._watch_signals()
        git_socket = self._open_git_socket() if plan["git"]["owner_environment"] is not None else None
        stdin, feed = os.pipe()
        if plan["takes_input"]:
            self._input = feed
            os.set_blocking(feed, False)
        else:
            os.close(feed)
        self._output, output = os.pipe()
        os.set_blocking(self._output, False)
        self._watch(self._output, self._read_output)
        pid, listener = launch(plan, stdin, output)
        self._groups.append(pid)
        for descriptor in (stdin, output, *([git_socket] if git_socket else [])):
            os.close(descriptor)
        if listener is not None and plan["policy"]:
            self._notifier = SeccompNotifier(listener, plan["policy"], plan["git"])
            self._watch(listener, self._notifier.answer_one)
        return pid

    def _wait_for(self, pid: int) -> int | None:
        deadline, next_poll = time.monotonic() + self._plan["seconds"], 0.0
        while (code := process_tree.reap()[0].get(pid)) is None and not self._cut_short:
            ready = dict(self._poll.poll(POLL_SECONDS * 1000))
            # In the order of watching, so that a password is known before the output that holds it.
            for descriptor, handler in list(self._handlers.items()):
                if ready.get(descriptor, 0) & select.POLLIN or (descriptor == 0 and 0 in ready):
                    handler()
                elif descriptor in ready:
                    self._unwatch(descriptor)
            if time.monotonic() >= next_poll:
                next_poll = time.monotonic() + POLL_SECONDS
                self._feed_input()
                if self._command.stop_file.exists() or not self._command.folder.exists():
                    self._cut_short = STOPPED
            if time.monotonic() > deadline:
                self._cut_short = f"It was ended at its time limit of {self._plan['seconds']:g} s."
            if self._output_writer.size >= MOST_OUTPUT_MIB << 20:
                self._cut_short = f"It was ended at the limit of {MOST_OUTPUT_MIB} MiB of output."
        return None if self._cut_short else code

    def _watch(self, descriptor: int, handler: Callable[[], object]) -> None:
        self._handlers[descriptor] = handler
        self._poll.register(descriptor, select.POLLIN)

    def _unwatch(self, descriptor: int) -> None:
        if self._handlers.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def _watch_signals(self) -> None:
        def stop(*_: object) -> None:
            self._cut_short = STOPPED

        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, stop)
        self._watch(woken, lambda: os.read(woken, 4096))

    def _read_runner_pipe(self) -> None:
        """Stops the command if the runner has closed the pipe. Any data there releases it instead."""
        if not os.read(0, 64):
            self._cut_short = STOPPED
        self._unwatch(0)

    def _read_output(self) -> bool:
        if data := os.read(self._output, 65536):
            self._output_writer.write(data)
        else:
            self._unwatch(self._output)
        return bool(data)

    def _feed_input(self) -> None:
        if self._input is None:
            return
        complete, pending = self._command.end_of_input_file.exists(), b""
        with suppress(FileNotFoundError), self._command.input_file.open("rb") as file:
            file.seek(self._input_sent)
            pending = file.read(65536)
        if pending:
            with suppress(BlockingIOError, BrokenPipeError):
                self._input_sent += os.write(self._input, pending)
        elif complete:
            os.close(self._input)
            self._input = None

    def _open_git_socket(self) -> int:
        """Returns the command's end of the socket over which git asks for credentials."""
        git_socket, theirs = socket.socketpair()
        theirs.set_inheritable(True)
        self._plan["environment"][SOCKET_VARIABLE] = str(theirs.fileno())
        learnt, passwords = os.pipe()

        def hide() -> None:
            for password in os.read(learnt, 65536).decode(errors="replace").splitlines():
                self._output_writer.hide(password)

        def answer() -> None:
            signal_byte, descriptors, _, _ = socket.recv_fds(git_socket, 1, 4)
            if not signal_byte:
                self._unwatch(git_socket.fileno())
            elif pid := os.fork():
                self._groups.append(pid)
            else:
                try:
                    os.setsid()
                    os.dup2(1, 2)
                    git_credentials.serve(
                        descriptors, self._plan["git"]["owner_environment"] or {}, passwords
                    )
                finally:
                    os._exit(0)
            for descriptor in descriptors:
                os.close(descriptor)

        self._watch(learnt, hide)
        self._watch(git_socket.fileno(), answer)
        return theirs.detach()


def main() -> None:
    # The plan has its length before it, so that a release that follows stays unread.
    length = int(os.read(0, 10))
    data = b""
    while len(data) < length:
        data += os.read(0, length - len(data)) or sys.exit(1)
    CommandMonitor(json.loads(data)).run()
