"""Changes the config on disk as a careful person would: one change at a time, and only to a valid config.

A string is written as given, so `${NAME}` in it names a variable. Pass other people's text through `literal`.
These calls block, for a lock and for the disk.
"""

import fcntl
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from dotenv.parser import parse_stream

from clawbus_common.config.document import ConfigDocument
from clawbus_common.config.loading import (
    ConfigProblem,
    InvalidConfig,
    Loaded,
    check,
    environment_with,
    read_environment,
)
from clawbus_common.config.ownership import pin_owner
from clawbus_common.config.source import VARIABLE, ConfigError, Key
from clawbus_common.home.files import Folders
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr


def set_value(home: Home, key: Key, value: Any) -> None:
    """Sets one key, and saves the config if it stays valid."""
    with editing(home) as edit:
        edit.set(key, value)


def literal(value: Any) -> Any:
    """Escapes the `${...}` in a JSON value, so that the loader gives it back unchanged."""
    match value:
        case str():
            return VARIABLE.sub(lambda found: f"${found[0]}", value)
        case list() | tuple():
            return [literal(item) for item in value]
        case dict():
            return {name: literal(item) for name, item in value.items()}
    return value


@contextmanager
def editing(home: Home, *, checked: bool = True) -> Iterator["ConfigEdit"]:
    """Locks the config, and saves the block's changes as one. Nothing is written if it raises or the result is
    invalid.

    Without `checked` the caller judges the result, so that a broken config can be repaired a step at a time.
    """
    if not home.config_file.exists():
        raise ConfigError(
            tr(
                "There is no config at {config_file}. Make one with `clawbus init`.",
                config_file=home.config_file,
            )
        )
    home.run.mkdir(mode=0o700, exist_ok=True)
    with (home.run / "config.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        edit = ConfigEdit(home)
        _pin_owner(edit, home)
        yield edit
        edit.save(checked=checked)
        _pin_owner(edit, home)


def _pin_owner(edit: "ConfigEdit", home: Home) -> None:
    with suppress(ConfigError):
        pin_owner(edit.loaded().config, home)


class ConfigEdit(ConfigDocument):
    """The unsaved changes to a home's config and `.env`. Get one from `editing`."""

    def __init__(self, home: Home) -> None:
        super().__init__(home.config_file)
        self._home = home
        read_environment(home)  # Names the cause if the file cannot be read.
        stored = home.env_file.read_bytes().decode() if home.env_file.exists() else ""
        self.original[home.env_file] = self.texts[home.env_file] = stored

    def loaded(self) -> Loaded:
        """Loads the config with the changes so far. Raises `ConfigError`."""
        environment = environment_with(self.texts[self._home.env_file].removeprefix("\ufeff"))
        try:
            return check(self._home, self.get(()), environment, [], lambda: self)
        except InvalidConfig as error:
            raise InvalidConfig(self._home, error.problems, after_change=bool(self.changed)) from None

    def problems(self) -> list[ConfigProblem]:
        try:
            self.loaded()
        except InvalidConfig as error:
            return error.problems
        return []

    @property
    def changed(self) -> list[Path]:
        # A variable is written before the key that names it, and an included file before its parent.
        return [file for file in reversed(self.texts) if self.texts[file] != self.original[file]]

    def agent_key(self, agent_id: str) -> Key:
        """Returns the key of an agent's entry in `agents.list`. The entry is made for a `main` that is only implied."""
        agents = self.loaded().config.agents
        if not (agent := agents.find(agent_id)):
            raise ConfigError(agents.unknown(agent_id))
        if not agents.listed:
            self.append(("agents", "list"), {"id": agent.id})
        return ("agents", "list", agents.all.index(agent))

    def set_variable(self, name: str, value: str) -> None:
        """Saves a secret in `.env`."""
        if not re.fullmatch(r"[\w:./+=@-]*", value, re.ASCII):
            value = "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
        text = self.texts[self._home.env_file].removeprefix("\ufeff")
        newline = "\r\n" if "\r\n" in text else "\n"
        lines = parse_stream(io.StringIO(text, newline=""))
        kept = "".join(line.original.string for line in lines if line.key != name)
        ending = newline if kept and not kept.endswith("\n") else ""
        self.texts[self._home.env_file] = f"{kept}{ending}{name}={value}{newline}"

    def save(self, *, checked: bool = True) -> None:
        if checked and self.changed:
            self.loaded()
        for file in self.changed:
            self._replace(file)

    def _replace(self, file: Path) -> None:
        def new(old: BinaryIO | None) -> bytes:
            if (old.read() if old else b"") != self.original[file].encode():
                raise ConfigError(tr("Something else saved {file} just now. Try again.", file=file))
            return self.texts[file].encode()

        real = file.resolve()
        if not real.exists():
            real.touch(mode=0o600)
        if file == self._home.env_file:
            real.chmod(real.stat().st_mode & 0o700)
        Folders(real.parent).update(real.name, new)
