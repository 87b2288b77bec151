"""The registries and mirrors of this machine's package managers, and the settings that commands get for them."""

import logging
import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from clawbus_common.config.live import LiveConfig
from clawbus_common.home.stamps import stamp_of
from clawbus_common.text.redaction import Redactor
from clawbus_runner.proxy.managers import (
    DOWNLOAD_HOSTS,
    MANAGERS,
    UNREADABLE,
    Manager,
    Settings,
    config_files,
)

logger = logging.getLogger(__name__)

CERTIFICATES = re.compile(r"SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO|PIP_CERT")
SAMPLED_PAGES = 20
_URL = re.compile(r"(?:https?|file):/[^\s,|]+")
# A user with a password, a query, and the token that conda puts into a path.
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s,|]*|/t/[^/\s]+(?=/)")


@dataclass(frozen=True)
class Registry:
    """A host that commands reach without a grant."""

    proxy: str | None
    """The proxy that its package manager's own settings name."""
    may_be_private: bool = True


@dataclass
class Registries:
    """All that commands need in order to install packages. None of it but a `Registry.proxy` holds a secret."""

    hosts: dict[tuple[str, int], Registry] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """By their paths in a command's HOME. An empty one is not needed."""
    pointers: dict[str, str] = field(default_factory=dict)
    """Variables whose values are paths in a command's HOME."""
    paths: list[Path] = field(default_factory=list)
    """Mirrors on disk, and certificates. One behind a symlink is there both as written and as it really is."""

    def find(self, host: str, port: int) -> Registry | None:
        return self.hosts.get((host, port))


_reading = threading.Lock()
_last: dict[object, Registries] = {}


def registries_of(live: LiveConfig) -> Registries:
    """Returns the registries as the variables and the files name them now."""
    is_open, environment = live.current.tools.web.registries, live.environment
    files = [list(config_files(manager, environment)) for manager in MANAGERS]
    installed = [stamp_of(folder) for folder in environment.get("PATH", "").split(":")]
    stamps = [(file, stamp_of(file)) for each in files for file in each]
    key = (is_open, live.redactor, *environment.items(), *installed, *stamps)
    with _reading:
        if key not in _last:
            _last.clear()
            _last[key] = _read(environment, live.redactor, files)
            if not is_open:
                _last[key].hosts.clear()
        return _last[key]


def _read(environment: Mapping[str, str], redactor: Redactor, files: list[list[Path]]) -> Registries:
    found = Registries()
    found.variables = {name: value for name, value in environment.items() if CERTIFICATES.fullmatch(name)}
    found.paths = [path for value in found.variables.values() for path in _paths_in(value)]
    for manager, its_files in zip(MANAGERS, files, strict=True):
        written = _settings(manager, its_files, environment)
        settings = {name: value for name, value in written.items() if re.fullmatch(manager.keys, name)}
        variables = {
            name: value for name, value in environment.items() if re.fullmatch(manager.variables, name)
        }
        settings, variables = _public(settings, redactor), _public(variables, redactor)
        proxy = written.get("https-proxy") or written.get("proxy")
        proxy = proxy if isinstance(proxy, str) and proxy not in ("null", "false") else None
        installed = (shutil.which(each, path=environment.get("PATH")) for each in manager.programs.split())
        if not manager.programs or any(installed):
            for host in manager.hosts.split():
                found.hosts.setdefault((host, 443), Registry(proxy))
                found.hosts.setdefault((host, 80), Registry(proxy, may_be_private=False))
        for text in _texts([settings, variables]):
            _add_mirrors(text, proxy, found)
        found.variables |= variables
        if manager.target:
            found.files[manager.target] = manager.render(settings) if settings else ""
            found.pointers |= manager.pointers if settings else {}
    found.paths = list(dict.fromkeys(found.paths))
    return found


def _settings(manager: Manager, files: list[Path], environment: Mapping[str, str]) -> Settings:
    settings: Settings = {}
    for file in files:
        try:
            text = file.read_text(encoding="utf-8-sig")
            text = re.sub(r"\$\{(\w+)\}", lambda name: environment.get(name[1], ""), text)
            text = re.sub(r"""(?<=[\s="'])~/""", lambda _: f"{Path.home()}/", text)
            settings = _merged(settings, manager.parse(text))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
        except UNREADABLE as error:
            # Not the error's text, which may quote a token.
            logger.warning(
                "Commands get no mirror from %s, which cannot be read (%s).", file, type(error).__name__
            )
    return settings


def _merged(weak: Any, strong: Any) -> Any:
    if isinstance(weak, dict) and isinstance(strong, dict):
        return weak | {name: _merged(weak.get(name), value) for name, value in strong.items()}
    if isinstance(weak, list) and isinstance(strong, list):
        return strong + [each for each in weak if each not in strong]
    return weak if strong is None else strong


def _public(value: Any, redactor: Redactor) -> Any:
    """Returns settings without the credentials in their URLs, and without any that still hold a secret."""
    if isinstance(value, dict):
        cleaned = {name: _public(each, redactor) for name, each in value.items()}
        return {name: each for name, each in cleaned.items() if each not in (None, {}, [])}
    if isinstance(value, list):
        return [kept for each in value if (kept := _public(each, redactor)) is not None]
    if not isinstance(value, str):
        return value
    text = _CREDENTIALS.sub("", value)
    try:
        for url in _URL.findall(text):
            _ = urlsplit(url).port  # What is no port is a password with a slash in it.
    except ValueError:
        return None
    return text if redactor.text(text) == text else None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _add_mirrors(text: str, proxy: str | None, found: Registries) -> None:
    found.paths += _paths_in(text)
    for url in map(urlsplit, _URL.findall(text)):
        if url.scheme == "file":
            found.paths += _paths_in(unquote(url.path))
        elif host := (url.hostname or "").rstrip("."):
            found.hosts[host, url.port or (443 if url.scheme == "https" else 80)] = Registry(proxy)
            for each in [host, *DOWNLOAD_HOSTS.get(host, "").split()]:
                found.hosts.setdefault((each, 443), Registry(proxy, may_be_private=False))


def _paths_in(text: str) -> Iterator[Path]:
    """Yields the files and folders that a setting names, and those that a package index in one links to."""
    for written in [text] if os.path.lexists(text) else re.split(r"[\s,:]+", text):
        if written.startswith("/") and not written.startswith("//") and os.path.exists(written):  # noqa: PTH110
            path = Path(os.path.realpath(written))
            # Such a folder holds much more than packages.
            if not Path.home().resolve().is_relative_to(path):
                yield from (path, Path(os.path.normpath(written)), *_linked_folders(path))


def _linked_folders(index: Path) -> set[Path]:
    """Returns the folders beside a PEP 503 index that its pages link to, judging by a few of them."""
    folders = set()
    with suppress(OSError):
        for page in islice(index.glob("*/index.html"), SAMPLED_PAGES):
            for link in re.findall(r"""href=["']([^"'#]+)""", page.read_text(errors="replace"))[
                :SAMPLED_PAGES
            ]:
                url = urlsplit(urljoin(page.as_uri(), link))
                file = Path(os.path.realpath(unquote(url.path)))
                if url.scheme == "file" and file.is_relative_to(index.parent) and file != index.parent:
                    folders.add(index.parent / file.relative_to(index.parent).parts[0])
    return folders - {index}
