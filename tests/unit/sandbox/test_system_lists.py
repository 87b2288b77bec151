"""The lists that confinement is built from."""

import ctypes
from pathlib import Path

import pytest

from clawbus_runner.sandbox.confinement import readable_paths, syscalls


def test_the_systems_private_files_and_devices_are_not_on_the_list():
    allowed = readable_paths.system_paths(
        [Path("/"), Path.home(), Path.home() / "bin", Path.home() / ".local/bin"]
    )
    private = [
        "/etc/shadow",
        "/etc/ssl/private",
        "/etc/ssh",
        "/dev/sda",
        "/proc/1",
        "/tmp",
        "/run/docker.sock",
    ]
    for path in [*map(Path, private), Path.home() / ".ssh", Path.home() / ".local/share/keyrings"]:
        assert not any(path.is_relative_to(root) for root in allowed), path


@pytest.mark.parametrize("machine", syscalls.ARCHITECTURES)
def test_the_call_numbers_agree_with_libseccomp(machine):
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        pytest.skip("libseccomp is not installed.")
    architecture = ctypes.c_uint32(syscalls.ARCHITECTURES[machine])
    # An older libseccomp does not know the newest call.
    names = syscalls.numbers("x86_64").keys() - {"fchmodat2"}
    theirs = {name: library.seccomp_syscall_resolve_name_arch(architecture, name.encode()) for name in names}
    ours = syscalls.numbers(machine)
    assert {name: ours.get(name) for name in names} == {n: v if v >= 0 else None for n, v in theirs.items()}
