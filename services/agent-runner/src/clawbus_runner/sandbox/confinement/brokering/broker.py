"""Answers, in the monitor, the calls that seccomp hands over for brokering."""

import errno
import os
import socket
import stat
from functools import partial
from pathlib import Path

from clawbus_runner.sandbox.confinement.brokering.roster import Roster
from clawbus_runner.sandbox.confinement.brokering.sockets import SocketBroker
from clawbus_runner.sandbox.confinement.caller import AT_FDCWD, Caller, field, signed
from clawbus_runner.sandbox.confinement.connections import LONGEST_ADDRESS
from clawbus_runner.sandbox.plan import BrokerPolicy

CALLS = ("socket", "bind", "listen", "connect", "ioctl")
"""Of `ioctl`, only the request that opens a terminal's other end."""


class Broker:
    """Carries out one command's calls on sockets and terminals."""

    def __init__(self, policy: BrokerPolicy) -> None:
        self.roster = Roster(Path(policy["roster"]))
        self.roster.join()
        self.sockets = SocketBroker(policy, self.roster)

    def perform(self, name: str, arguments: list[int], caller: Caller) -> int | None:
        """Returns a call's result, or None if the kernel is to carry it out."""
        first, second, third = map(signed, arguments[:3])
        if name == "ioctl":
            return _open_terminal(caller, first, third)
        self.sockets.sweep()
        if name == "socket":
            made = self.sockets.create(first, second, third)
            number = caller.give(made.fileno(), flags=second & os.O_CLOEXEC)
            self.sockets.hold(made, Path(f"/proc/{field(caller.folder / 'status', 'Tgid')}/fd/{number}"))
            return number
        status = (caller.folder / f"fd/{first}").stat()
        if not stat.S_ISSOCK(status.st_mode):
            raise OSError(errno.ENOTSOCK, "")
        open_path = partial(caller.open, AT_FDCWD)
        if name == "listen":
            self.sockets.listen(status.st_ino, second if second >= 0 else socket.SOMAXCONN, open_path)
            return 0
        address = caller.read(arguments[1], min(third, LONGEST_ADDRESS))
        if name == "bind":
            return 0 if self.sockets.bind(status.st_ino, address) else None
        self.sockets.connect(status.st_ino, address, open_path)
        return 0


def _open_terminal(caller: Caller, master: int, flags: int) -> int:
    """Opens the other end of a terminal that the caller has made. All of /dev/pts would include the owner's."""
    details = caller.folder / f"fdinfo/{master}"
    number = field(details, "tty-index")
    terminal = os.open(f"/dev/pts/{number}", os.O_RDWR | os.O_NOCTTY)
    caller.opened.callback(os.close, terminal)
    # While it is open here, no other terminal can get its number.
    if field(details, "tty-index") != number:
        raise OSError(errno.EIO, "")
    return caller.give(terminal, flags=flags & os.O_CLOEXEC)
