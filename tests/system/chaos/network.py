"""Lets a chaos run cut a service's connections, by sending it a signal."""

import os
import signal
import socket
from contextlib import suppress

import psutil

CUT_CONNECTIONS = signal.SIGUSR1


def cut_on_signal():
    """Called in the service's process as it starts."""
    signal.signal(CUT_CONNECTIONS, _cut_connections)


def _cut_connections(*_):
    """Both ends see what they would if the network had reset them."""
    for connection in psutil.Process().net_connections("tcp"):
        if connection.raddr:
            with suppress(OSError), socket.socket(fileno=os.dup(connection.fd)) as end:
                end.shutdown(socket.SHUT_RDWR)
