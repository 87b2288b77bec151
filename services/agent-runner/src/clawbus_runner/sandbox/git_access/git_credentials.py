"""Uses the owner's git credentials for a confined git, which never sees a key or a credential store."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess

from clawbus_runner.sandbox.plan import GitAccess

_SERVICE = r"git-(?:upload|receive)-pack '[^'\0]*'"
_SSH_ARGUMENTS = re.compile(
    rf"(?:-o\0SendEnv=GIT_PROTOCOL\0)?((?:-[46]\0)?(?:-p\0\d+\0)?\w[\w.@:-]*\0{_SERVICE})"
)
_CREDENTIAL_FIELD = re.compile(rb"^(?:protocol|host|path|username)=[^\r\n\0]*\n", re.MULTILINE)


def may_start(git: GitAccess, path: str, argv: list[str]) -> bool:
    """Says whether a program is git's own, and not a hook, filter or other that a repository names."""
    stub = git["stub"]
    if path == "/bin/sh" and argv[1:2] == ["-c"] and argv[2:]:
        endings = ("credential get", "credential store", "credential erase", 'ssh "$@"')
        ours = [f"{shlex.join(stub)} {ending}" for ending in endings]
        return argv[2] in ours or bool(re.fullmatch(_SERVICE, argv[2]))
    return path in (git["programs"] or ()) or [path, *argv[1 : len(stub)]] == stub


def main() -> None:
    """Serves one command from outside the workbench, in the owner's environment, until the command has ended.

    Requests come on stdin, which is a socket. The passwords that are given out go to stdout, for the monitor to hide.
    """
    requests = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (request := socket.recv_fds(requests, 1, 4))[0]:
        if not os.fork():
            try:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _serve(request[1], dict(os.environ), 1)
            finally:
                os._exit(0)
        for descriptor in request[1]:
            os.close(descriptor)
    os.killpg(0, signal.SIGKILL)


def _serve(descriptors: list[int], environment: dict[str, str], passwords: int) -> None:
    """Answers one request of the stub. It may come from any program, so nothing in it is trusted."""
    asker, stdin, stdout, stderr = descriptors
    with socket.socket(fileno=asker) as connection:
        kind, *arguments = json.loads(connection.makefile("rb").readline(8192))
        if kind == "credential":
            code = _look_up(stdin, stdout, environment, passwords)
        elif allowed := _SSH_ARGUMENTS.fullmatch("\0".join(arguments)):
            ssh = ["ssh", "-o", "BatchMode=yes", "-o", "ClearAllForwardings=yes", "-a", "-x"]
            ssh += allowed[1].split("\0")
            code = subprocess.call(ssh, stdin=stdin, stdout=stdout, stderr=stderr, env=environment)
        else:
            os.write(stderr, b"The grant covers ssh only for git's own fetch and push.\n")
            code = 1
        connection.send(bytes([code % 256]))


def _look_up(stdin: int, stdout: int, environment: dict[str, str], passwords: int) -> int:
    with os.fdopen(stdin, "rb") as question:
        fields = b"".join(_CREDENTIAL_FIELD.findall(question.read(65536)))
    silent = environment | {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
    found = subprocess.run(["git", "credential", "fill"], input=fields, capture_output=True, env=silent)
    for password in re.findall(rb"^password=(.+\n)", found.stdout, re.MULTILINE):
        os.write(passwords, password)
    os.write(stdout, b"".join(re.findall(rb"^(?:username|password)=.*\n", found.stdout, re.MULTILINE)))
    return found.returncode
