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
from clawbus_common.text.i18n import tr

Download = Callable[[Path, Mapping[str, str], Callable[[float], None]], Path]


def find_or_install(home: Home) -> Server:
    """Returns a server that can open this home's log, downloading one if need be, with progress on standard error."""
    oldest = oldest_for(home.log)
    if server := find(oldest):
        return server

    return install(oldest, read_environment(home))


def install(oldest: Version, environment: Mapping[str, str]) -> Server:
    """Downloads the tested release if it can be had, or else another that is at least `oldest`."""
    from clawbus.host.nats_server import debian, github  # Slow to import, and seldom needed.

    failures: list[str] = []
    with _cache_locked():
        # Another start may have done it meanwhile.
        if not find(oldest):
            note(
                tr(
                    "Clawbus needs {program} {oldest} or newer, and is downloading one into {folder}.",
                    program=PROGRAM,
                    oldest=oldest,
                    folder=cache_folder(),
                )
            )
            _download(RELEASE, environment, failures)
        if not find(oldest) and oldest == OLDEST:
            _download(OLDEST, environment, failures)
    if server := find(oldest):
        return server
    heading = (
        tr(
            "Clawbus needs {program} {oldest} or newer, and could not download one.",
            program=PROGRAM,
            oldest=oldest,
        )
        if oldest == OLDEST
        else tr(
            "Clawbus needs {program} {oldest} or newer, since such a one has written this home's "
            "log, and could not download one.",
            program=PROGRAM,
            oldest=oldest,
        )
    )
    tried = "\n  ".join([heading, *failures])
    raise ClawbusError(
        tr(
            "{tried}\nCheck the network, or set HTTPS_PROXY, {nats_mirror} or {debian_mirror}. Or "
            "install nats-server on the PATH yourself: https://nats.io/download/",
            tried=tried,
            nats_mirror=github.MIRROR_VARIABLE,
            debian_mirror=debian.MIRROR_VARIABLE,
        )
    )


def download_version(version: Version, environment: Mapping[str, str]) -> list[str]:
    """Puts this very version into the cache, unless it is there. Returns why each source that was tried failed."""
    failures: list[str] = []
    with _cache_locked():
        _download(version, environment, failures)
    return failures


@contextmanager
def _cache_locked() -> Iterator[None]:
    try:
        durable.make_folder(cache_folder())
        with (cache_folder() / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise ClawbusError(
            tr(
                "Cannot keep {program} in {folder}: {cause}. Make room there, or set "
                "XDG_CACHE_HOME to another folder.",
                program=PROGRAM,
                folder=cache_folder(),
                cause=error.strerror,
            )
        ) from None


def _sources(version: Version, environment: Mapping[str, str]) -> list[tuple[str, Download]]:
    """Lists where to download a version from, the best source first.

    Debian's users are known to reach Debian's mirror, while GitHub is slow or blocked in places.
    """
    from clawbus.host.nats_server import debian, github  # Slow to import, and seldom needed.

    suite = debian.SUITES[version]
    sources: list[tuple[str, Download]] = [(tr("its makers"), github.download)] if version == RELEASE else []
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
            with _progress_bar(tr("{program} from {name}", program=PROGRAM, name=name)) as on_progress:
                server = _keep(download(scratch, environment, on_progress))
            if server.version != version:
                failures.append(tr("From {name}: it is {version}", name=name, version=server.version))
        except ClawbusError as error:
            failures.append(tr("From {name}: {error}", name=name, error=error))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _keep(program: Path) -> Server:
    if not (server := server_at(program)):
        raise ClawbusError(
            tr("the program does not run here, or {folder} allows no programs", folder=cache_folder())
        )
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
