"""Decides where everything that belongs to a home will lie in a restored one."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.source import Key, expand, read_tree
from clawbus_common.history.backup.layout import HOME_RELATIVE_KEYS, ConfigPath


class BackupPaths:
    """Finds the workspaces and token files that lie outside the home, and gives each a path inside the backup."""

    def __init__(self, config: LiveConfig) -> None:
        self._home = home = config.home
        current = config.current
        self._values = list(_strings(expand(read_tree(home.config_file, []), config.environment, {})))
        self.outside: dict[str, Path] = {}
        """Real paths by their place. Only the owner's own settings lead here, and never a planted link."""
        for file in (home.config_file, home.env_file):
            if file.is_symlink() and file.exists():
                self.outside[file.name] = file.resolve()
        for agent in current.agents.all:
            self._take_in(current.workspace(home, agent), f"workspace-{agent.id}")
        for key, value in self._values:
            if key[-1] == "tokenFile":
                self._take_in(home.resolve(value), "bot-token")

    def _take_in(self, real: Path, name: str) -> None:
        root = self._home.root
        if real.is_relative_to(root) or real in self.outside.values():
            return
        links = (entry.name for entry in root.iterdir() if Path(os.path.realpath(entry)) == real)
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        free = (each for each in names if each not in self.outside and not os.path.lexists(root / each))
        self.outside[next(itertools.chain(links, free))] = real

    def config_paths(self) -> Iterator[ConfigPath]:
        """Yields the config's values that name something in the backup. They are worked out now, since `~`,
        variables and symlinks may mean something else where it is restored.
        """
        root = self._home.root
        for key, value in self._values:
            if "\0" in value or not (value.startswith(("/", "~/")) or key[-1] in HOME_RELATIVE_KEYS):
                continue
            written = Path(os.path.normpath(root / Path(value).expanduser()))
            real = Path(os.path.realpath(written))
            # A program is named by its link, as in a virtual environment.
            meanings = (real,) if key[-1] in HOME_RELATIVE_KEYS else (written, real)
            if place := next(filter(None, map(self._place_of, meanings)), None):
                yield ConfigPath(key=key, place=place.as_posix() if place.parts else None)

    def _place_of(self, path: Path) -> Path | None:
        for place, real in {"": self._home.root, **self.outside}.items():
            if path.is_relative_to(real):
                return place / path.relative_to(real)
        return None


def _strings(data: Any, key: Key = ()) -> Iterator[tuple[Key, str]]:
    match data:
        case str():
            yield key, data
        case list() | dict():
            for name, item in data.items() if isinstance(data, dict) else enumerate(data):
                yield from _strings(item, (*key, name))
