"""Holds this process and its children to a list of files, on Linux."""

import ctypes
import os
import stat
import struct

from clawbus_runner.sandbox.confinement import libc, namespaces
from clawbus_runner.sandbox.plan import SandboxPolicy

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
MAKE_DEVICES = 1 << 6 | 1 << 11
TRUNCATE = 1 << 14
READ = EXECUTE | READ_FILE | READ_DIR
OF_A_FILE = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE


CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER = 1 << 0, 1 << 1, 1 << 3


def version() -> int:
    """Returns the kernel's version of Landlock, or 0 if it has none."""
    try:
        return libc.call("syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(policy: SandboxPolicy) -> None:
    """Limits this process and its children to the policy's files, for good."""
    known = (1 << {1: 13, 2: 14}.get(policy["landlock"], 15)) - 1
    attributes = struct.pack("QQQ", known, 0, 0)
    own = [] if policy["isolation"] == "none" else [namespaces.TMP, *namespaces.SHARED]
    ruleset = libc.call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    for path in policy["readable"]:
        allow(ruleset, path, READ)
    for path in (*policy["writable"], *own):
        allow(ruleset, path, known & ~MAKE_DEVICES)
    for path in (*namespaces.DEVICES, *([os.path.realpath("/dev/ptmx")] if policy["broker"] else [])):
        allow(ruleset, path, READ_FILE | WRITE_FILE)
    libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
    libc.call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    # Root may have to work in another user's folder. In namespaces, only the writable mounts can be changed.
    keep_capabilities(
        CAP_DAC_OVERRIDE | (CAP_CHOWN | CAP_FOWNER if policy["isolation"] == "namespaces" else 0)
    )


def allow(ruleset: int, path: str, rights: int) -> None:
    """Adds a rule for a file or a folder, if it is there."""
    if (target := libc.open_real(path)) is not None:
        if not stat.S_ISDIR(os.fstat(target).st_mode):
            rights &= OF_A_FILE
        libc.call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, target), 0)
        os.close(target)


def keep_capabilities(needed: int) -> None:
    """Drops root's rights, but for those in this mask."""
    header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    sets = ctypes.create_string_buffer(24)
    libc.call("capget", header, sets)
    low, high = struct.unpack("I8xI8x", sets)
    low, high = low & needed, high & needed >> 32
    libc.call("capset", header, struct.pack("6I", low, low, 0, high, high, 0))
