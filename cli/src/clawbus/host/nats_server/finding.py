"""Chooses among the servers that are on this machine."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clawbus_common.bus.nats_versions import OLDEST, RELEASE, Version, version_in

PROGRAM = "nats-server"


class Server(NamedTuple):
    """A `nats-server` program that runs on this machine."""

    program: Path
    version: Version


def cache_folder() -> Path:
    """Holds a folder for each version, for all of this user's homes."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "clawbus" / PROGRAM


def find(oldest: Version = OLDEST) -> Server | None:
    """Returns the system's server if it is new enough, or else one from the cache."""
    for programs in (_of_the_system(), _cached()):
        for program in programs:
            if (server := server_at(program)) and server.version >= oldest:
                return server
    return None


def server_at(program: Path) -> Server | None:
    """Asks a program for its version.

    None if it does not run, like a damaged file or a version manager's empty shim.
    """
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.check_output([program, "--version"], stderr=subprocess.DEVNULL, timeout=60)
        if version := version_in(said.decode(errors="replace")):
            return Server(program, version)
    return None


def cached(version: Version) -> Server | None:
    """Returns the cache's server of exactly this version, if there is one."""
    return server_at(cache_folder() / str(version) / PROGRAM)


def _of_the_system() -> Iterator[Path]:
    folders = [Path(folder) for folder in os.get_exec_path()]
    # Debian puts it in /usr/sbin, which is not on an ordinary user's PATH.
    folders += [folder.with_name("sbin") for folder in folders if folder.name == "bin"]
    for folder in dict.fromkeys(folders):
        if program := shutil.which(PROGRAM, path=folder):
            yield Path(program).absolute()


def _cached() -> list[Path]:
    """Lists the cache's programs: the tested release first, and then the newest."""
    versions = {version for folder in cache_folder().glob("*") if (version := version_in(folder.name))}
    in_order = sorted(versions, key=lambda version: (version == RELEASE, version), reverse=True)
    return [cache_folder() / str(version) / PROGRAM for version in in_order]
