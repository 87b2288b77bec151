"""Puts a verified server into the user's cache."""

import fcntl
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from clawbus.host.nats_server.finding import PROGRAM, Server, cache_folder, cached, find, server_at
from clawbus.host.nats_server.store import oldest_for
from clawbus.output import note
from clawbus_common.bus.nats_versions import OLDEST, RELEASE, Version
from clawbus_common.config.loading import read_environment
from clawbus_common.errors import ClawbusError
from clawbus_common.home import durable
from clawbus_common.home.paths import Home

Download = Callable[[Path, Mapping[str, str], Callable[[float], None]], Path]


def find_or_install(home: Home) -> Server:
    """A server that can open this home's log. A download shows its progress on standard error."""
    oldest = oldest_for(home.log)
    if server := find(oldest):
        return server

    return install(oldest, read_environment(home))


def install(oldest: Version, environment: Mapping[str, str]) -> Server:
    """The tested release if it can be had, or else another that is at least `oldest`."""
    from clawbus.host.nats_server import debian, github  # Slow to import, and seldom needed.

    failures: list[str] = []
    with _cache_locked():
        # Another start may have done it meanwhile.
        if not find(oldest):
            note(f"Clawbus needs {PROGRAM} {oldest} or newer, and is downloading one into {cache_folder()}.")
            _download(RELEASE, environment, failures)
        if not find(oldest) and oldest == OLDEST:
            _download(OLDEST, environment, failures)
    if server := find(oldest):
        return server
    why = "" if oldest == OLDEST else ", since such a one has written this home's log"
    tried = "".join(f"\n  {failure}" for failure in failures)
    raise ClawbusError(
        f"Clawbus needs {PROGRAM} {oldest} or newer{why}, and could not download one.{tried}\n"
        f"Check the network, or set HTTPS_PROXY, {github.MIRROR_VARIABLE} or {debian.MIRROR_VARIABLE}. "
        "Or install nats-server on the PATH yourself: https://nats.io/download/"
    )


def install_exactly(version: Version, environment: Mapping[str, str]) -> Server:
    failures: list[str] = []
    with _cache_locked():
        _download(version, environment, failures)
    if server := cached(version):
        return server
    raise ClawbusError("\n  ".join([f"Could not download {PROGRAM} {version}.", *failures]))


@contextmanager
def _cache_locked() -> Iterator[None]:
    try:
        durable.make_folder(cache_folder())
        with (cache_folder() / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise ClawbusError(
            f"Cannot keep {PROGRAM} in {cache_folder()}: {error.strerror}. "
            "Make room there, or set XDG_CACHE_HOME to another folder."
        ) from None


def _sources(version: Version, environment: Mapping[str, str]) -> list[tuple[str, Download]]:
    """Debian's users are known to reach Debian's mirror, while GitHub is slow or blocked in places."""
    from clawbus.host.nats_server import debian, github  # Slow to import, and seldom needed.

    suite = debian.SUITES[version]
    sources: list[tuple[str, Download]] = [("its makers", github.download)] if version == RELEASE else []
    if debian.has_apt():
        is_first = debian.is_debian() and github.MIRROR_VARIABLE not in environment
        sources.insert(0 if is_first else 1, (f"Debian {suite}", partial(debian.download, suite)))
    return sources


def _download(version: Version, environment: Mapping[str, str], failures: list[str]) -> None:
    """Asks each source until one has this very version. Any other that arrives is kept too."""
    # Always the same, so that the next try clears away what a kill left.
    scratch = cache_folder() / "unfinished"
    for name, download in _sources(version, environment):
        if cached(version):
            return
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(exist_ok=True)
        try:
            with _progress_bar(f"{PROGRAM} from {name}") as on_progress:
                server = _keep(download(scratch, environment, on_progress))
            if server.version != version:
                failures.append(f"From {name}: it is {server.version}")
        except ClawbusError as error:
            failures.append(f"From {name}: {error}")
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _keep(program: Path) -> Server:
    if not (server := server_at(program)):
        raise ClawbusError(f"the program does not run here, or {cache_folder()} allows no programs")
    durable.make_folder(folder := cache_folder() / str(server.version))
    durable.replace(program, folder / PROGRAM)
    return server._replace(program=folder / PROGRAM)


@contextmanager
def _progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)
        bar.update(task, completed=1)
