"""The small process that holds a workbench's namespaces, and forks a monitor for each command.

Forking is what makes a command start quickly. The holder ends once no runner is attached and no command is running.
Like the monitor, it uses no third-party package.
"""

import gc
import hmac
import json
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from clawbus_runner.proxy.paths import PORT
from clawbus_runner.sandbox import monitor, relay
from clawbus_runner.sandbox.confinement import connections, namespaces, process_tree
from clawbus_runner.sandbox.confinement.brokering.policy import roster_folder
from clawbus_runner.sandbox.confinement.brokering.roster import Roster
from clawbus_runner.sandbox.plan import bare_policy
from clawbus_runner.sandbox.workbench import limits
from clawbus_runner.sandbox.workbench.protocol import CONTAINER, REQUEST_BYTES, HolderFolder, Limits, Request

COUNT_SECONDS = 0.1
IDLE_SECONDS = 2
DIAL_SECONDS = 5


class Holder:
    """Serves runners' requests. `network` is the namespace that commands join, if they are not born in it."""

    def __init__(
        self,
        place: HolderFolder,
        listener: socket.socket,
        proxy: tuple[socket.socket, Path] | None,
        network: int | None,
        ceiling: Limits | None = None,
    ) -> None:
        self._place = place
        self._token = place.token_file.read_text()
        self._listener = listener
        self._proxy = proxy
        self._network = network
        self._runners: list[socket.socket] = []
        self._monitors: dict[int, tuple[str, str]] = {}
        self._helpers: set[int] = set()
        self._relay: int | None = None
        self._limits: dict[str, Limits] = {}
        self._ceiling = ceiling
        self._next_count = 0.0

    def serve(self, *, for_good: bool) -> None:
        """Runs until it is no longer needed or, with `for_good`, until its folder is deleted."""
        process_tree.adopt_orphans()
        process_tree.retitle(b"clawbus-workbench")
        woken = process_tree.wake_on_signals()
        gc.freeze()
        while self._place.token_file.exists():
            unserved = [self._proxy[0]] if self._proxy and self._relay is None else []
            watched: list[socket.socket | int] = [woken, self._listener, *self._runners, *unserved]
            for ready in select.select(watched, [], [], COUNT_SECONDS if self._monitors else IDLE_SECONDS)[0]:
                if isinstance(ready, int):
                    os.read(woken, 4096)
                elif ready is self._listener:
                    with suppress(OSError, ValueError, TypeError), ready.accept()[0] as connection:
                        self._answer(connection)
                elif ready in unserved:
                    self._start_relay()
                else:
                    self._detach(ready)
            self._reap()
            self._enforce_limits()
            if not (for_good or self._runners or self._monitors):
                break
        self._listener.close()
        process_tree.kill_all([])

    def _answer(self, connection: socket.socket) -> None:
        connection.settimeout(1)
        token, asked = json.loads(connection.recv(REQUEST_BYTES))
        if not hmac.compare_digest(token, self._token):
            return
        connection.settimeout(None)
        connection.send(b".")
        request: Request = asked
        match request["kind"]:
            case "attach":
                self._runners.append(connection.dup())
            case "run":
                self._run(connection, request)
            case "dial":
                self._helpers.add(
                    self._fork(lambda: self._dial(connection, request["agent"], request["port"]))
                )

    def _run(self, connection: socket.socket, request: Request) -> None:
        agent, standing = request["standing"]
        if request["limits"] != self._limits.get(agent) and self._network is not None:
            with suppress(OSError):  # Shared memory cannot shrink below what it holds.
                namespaces.limit(**request["limits"])
        self._limits[agent] = request["limits"]
        for pid, earlier in self._monitors.items():
            if earlier[0] == agent and earlier[1] != standing:
                os.kill(pid, monitor.END_DAEMONS)
        self._monitors[self._fork(lambda: monitor.run(connection, self._network))] = agent, standing

    def _dial(self, connection: socket.socket, agent: str, port: int) -> None:
        if self._network is None:
            hosts = list(map(str, Roster(roster_folder(self._place.home_root, agent)).destinations(port)))
        else:
            namespaces.join_network(self._network)
            hosts = ["127.0.0.1", "::1"] if port != PORT else []
        for host in hosts:
            with suppress(OSError), socket.create_connection((host, port), DIAL_SECONDS) as server:
                socket.send_fds(connection, [b"."], [server.fileno()])
                return

    def _start_relay(self) -> None:
        if proxy := self._proxy:
            with suppress(BlockingIOError):
                self._relay = self._fork(lambda: relay.serve(*proxy))

    def _detach(self, runner: socket.socket) -> None:
        self._runners.remove(runner)
        runner.close()
        for pid in () if self._runners else self._monitors:
            os.kill(pid, monitor.END_DAEMONS)

    def _fork(self, work: Callable[[], object]) -> int:
        # A monitor takes these signals once it has its handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, monitor.SIGNALS)
        try:
            if pid := os.fork():
                return pid
            try:
                signal.set_wakeup_fd(-1)
                for inherited in (self._listener, *self._runners):
                    inherited.close()
                work()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, monitor.SIGNALS)

    def _reap(self) -> None:
        """Forgets the children that have ended, and ends what a killed monitor has left behind."""
        ended = process_tree.reap()[0]
        expected = [self._monitors.pop(pid, None) and not code for pid, code in ended.items()]
        self._helpers -= ended.keys()
        if self._relay in ended:
            self._relay = None
        if not all(expected):
            known = {*self._monitors, *self._helpers, *filter(None, [self._relay])}
            process_tree.kill(process_tree.below(os.getpid(), process_tree.table(), but=known))

    def _enforce_limits(self) -> None:
        if not self._monitors:
            self._next_count = 0
        elif not self._next_count:
            self._next_count = time.monotonic() + COUNT_SECONDS
        elif self._limits and (began := time.monotonic()) >= self._next_count:
            effort = time.process_time()
            groups = [
                ([pid for pid, (owner, _) in self._monitors.items() if owner == agent], most)
                for agent, most in self._limits.items()
            ]
            for monitors, most in [
                *groups,
                *([(list(self._monitors), self._ceiling)] if self._ceiling else []),
            ]:
                if monitors and (found := limits.excess(monitors, most)):
                    os.kill(*found)
            # Counting takes longer where the whole machine's processes are in the table.
            self._next_count = began + min(max(COUNT_SECONDS, 30 * (time.process_time() - effort)), 1)


def main() -> None:
    """Holds one agent's workbench. The runner passes the listening socket as stdin."""
    home_root, name, isolation, proxy = sys.argv[1:]
    place, listener = HolderFolder(Path(home_root), name), socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)
    if isolation != "namespaces":
        Holder(place, listener, None, None).serve(for_good=False)
        return
    network, port = _enter_namespaces(listener)
    Holder(place, listener, (port, Path(proxy)), network).serve(for_good=False)


def serve_container(home_root: Path) -> None:
    """Holds all agents' workbenches in a container that has no network."""
    place = HolderFolder(home_root, CONTAINER)
    Holder(place, place.listen(), None, None, limits.of_container()).serve(for_good=True)


def probe() -> None:
    """Prints 1 if a workbench's namespaces can be made here, and a command confined in them."""
    network, _ = _enter_namespaces(socket.socket())
    namespaces.join_network(network)
    namespaces.show_only(bare_policy(["/usr"], 0))
    connections.check_support()
    print(1)


def _enter_namespaces(listener: socket.socket) -> tuple[int, socket.socket]:
    """Goes on as the first process of new namespaces. Returns that of the network, and the proxy's port in it.

    The holder itself stays on the host's network, since commands with that grant could not go back to it.
    """
    namespaces.enter()
    if pid := os.fork():
        listener.close()
        os._exit(bool(os.waitpid(pid, 0)[1]))
    namespaces.furnish()
    ours, theirs = socket.socketpair()
    if not (pid := os.fork()):
        try:
            namespaces.enter_new_network()
            port = _proxy_port()
            socket.send_fds(theirs, [b"."], [os.open("/proc/self/ns/net", os.O_RDONLY), port.fileno()])
        finally:
            os._exit(0)
    theirs.close()
    with ours:
        network, descriptor = monitor.receive(ours, 1, 2)[1]
    os.waitpid(pid, 0)
    return network, socket.socket(fileno=descriptor)


def _proxy_port() -> socket.socket:
    return socket.create_server(("127.0.0.1", PORT), backlog=1024)
