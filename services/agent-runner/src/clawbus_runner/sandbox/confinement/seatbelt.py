"""Confinement on macOS."""

from clawbus_runner.sandbox.plan import SandboxPolicy

PROGRAM = "/usr/bin/sandbox-exec"

_BASE = """
(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "vm.")
  (sysctl-name-prefix "kern.os") (sysctl-name-prefix "kern.max")
  (sysctl-name "kern.version" "kern.hostname" "kern.argmax" "kern.usrstack64" "kern.secure_kernel"))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-read* (literal "/dev/random" "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null" "/dev/zero") (subpath "/dev/fd"))
(allow file-read* file-write-data (literal "/dev/tty"))
(allow file-ioctl (literal "/dev/tty") (regex #"^/dev/ttys[0-9]+$"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"""

_NETWORK = """
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.networkd"
  "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"))
"""


def wrap(argv: list[str], policy: SandboxPolicy) -> list[str]:
    """Returns the command line that runs `argv` confined. Paths are parameters, so none is read as profile text."""
    profile, parameters = [_BASE, _NETWORK if policy["network"] else ""], []
    read = "file-read* file-map-executable"
    allowed = [(read, path) for path in policy["readable"]]
    allowed += [(f"{read} file-write*", path) for path in policy["writable"]]
    for index, (operations, path) in enumerate(allowed):
        profile.append(f'(allow {operations} (subpath (param "P{index}")))')
        parameters += ["-D", f"P{index}={path}"]
    profile.append("(deny file-write-setugid)")
    return [PROGRAM, "-p", "\n".join(profile), *parameters, *argv]
