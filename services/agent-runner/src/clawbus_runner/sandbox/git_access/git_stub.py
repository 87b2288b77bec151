"""Git's credential helper and ssh inside confinement: `git_stub.py NONCE (credential get | ssh ...)`.

It hands its streams to `git_credentials`, which does the work outside. It runs as a lone file.
"""

import json
import os
import re
import socket
import subprocess
import sys

SOCKET_VARIABLE = "CLAWBUS_GIT_SOCKET"
DIVERSION = re.compile(r"^(?:local|worktree|command)\t((?:http|remote)\b.*\.(?:proxy|ssl|curlopt)\w*)$", re.M)


def main(request: list[str]) -> int:
    if request[0] == "credential":
        if request[1] != "get":
            return 0
        listing = ["git", "config", "--list", "--show-scope", "--name-only"]
        settings = subprocess.run(listing, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True)
        if found := DIVERSION.search(settings.stdout.decode(errors="replace")):
            print(f"No credentials are given while {found[1]} could divert them. Unset it.", file=sys.stderr)
            return 1
    ours, theirs = socket.socketpair()
    with socket.socket(fileno=int(os.environ[SOCKET_VARIABLE])) as git_socket, theirs:
        socket.send_fds(git_socket, [b"."], [theirs.fileno(), 0, 1, 2])
    ours.sendall(json.dumps(request).encode() + b"\n")
    return (ours.recv(1) or b"\1")[0]


if __name__ == "__main__":
    sys.exit(main(sys.argv[2:]))
