"""Holds this process and its children to a list of files, on Linux."""

import ctypes
import os
import stat
import struct

from clawbus_runner.sandbox.confinement import libc
from clawbus_runner.sandbox.plan import SandboxPolicy

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
MAKE_DEVICES = 1 << 6 | 1 << 11
TRUNCATE = 1 << 14
READ = EXECUTE | READ_FILE | READ_DIR
OF_A_FILE = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE

SCOPES_SIGNALS = 6
"""The first version that keeps signals and abstract sockets inside."""

CAP_DAC_OVERRIDE = 1 << 1


def version() -> int:
    """Returns the kernel's version of Landlock, or 0 if it has none."""
    try:
        return libc.call("syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(policy: SandboxPolicy) -> None:
    """Limits this process and its children to the policy's files, for good."""
    known = (1 << {1: 13, 2: 14}.get(policy["landlock"], 15)) - 1
    attributes = struct.pack("QQQ", known, 0, 0b11 if policy["landlock"] >= SCOPES_SIGNALS else 0)
    ruleset = libc.call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    for path in policy["readable"]:
        _allow(ruleset, path, READ)
    for path in policy["writable"]:
        _allow(ruleset, path, known & ~MAKE_DEVICES)
    for path in ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"):
        _allow(ruleset, path, READ_FILE | WRITE_FILE)
    libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
    libc.call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    _drop_capabilities()


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        target = os.open(path, os.O_PATH)
    except OSError:
        return
    # Another command may have put a symlink in the path since it was checked.
    if path == "/proc/self" or os.readlink(f"/proc/self/fd/{target}") == path:  # noqa: PTH115
        if not stat.S_ISDIR(os.fstat(target).st_mode):
            rights &= OF_A_FILE
        libc.call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, target), 0)
    os.close(target)


def _drop_capabilities() -> None:
    """Drops root's rights, but for that of working in a granted folder that belongs to another user."""
    header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    sets = ctypes.create_string_buffer(24)
    libc.call("capget", header, sets)
    kept = struct.unpack_from("I", sets)[0] & CAP_DAC_OVERRIDE
    libc.call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
