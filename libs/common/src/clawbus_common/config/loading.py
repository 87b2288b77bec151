"""Turns a home's files and the environment into a checked config."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dotenv import dotenv_values

from clawbus_common.config.document import ConfigDocument
from clawbus_common.config.ignored import remove_ignored, sections_at
from clawbus_common.config.source import (
    ConfigError,
    ConfigFault,
    FaultKind,
    Key,
    dotted,
    expand,
    read_text,
    read_tree,
)
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_common.text.redaction import Redactor

if TYPE_CHECKING:
    from clawbus_common.config.schema import Config

GATEWAY_TOKEN_VARIABLE = "CLAWBUS_GATEWAY_TOKEN"

SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|credentials?|authorization|cookie)$", re.IGNORECASE
)
NAMED_VALUE = re.compile(r"(?:^--?|[?&])([\w-]+)=([^&\s]+)")
"""In a query, or an option of a command."""
PASSWORD_IN_URL = re.compile(r"://(?:[^/@:\s]*:)?([^/@\s]+)@")

# Taken at import, because the model adapter copies `.env` into `os.environ` for litellm.
STARTING_ENVIRONMENT = dict(os.environ)


@dataclass(frozen=True)
class Loaded:
    """A valid config, with the variables and secrets that it was loaded with."""

    config: "Config"
    environment: Mapping[str, str]
    secrets: frozenset[str]
    warnings: tuple[str, ...]
    ignored: tuple[Key, ...]
    """OpenClaw's keys that it holds, which have no effect."""


@dataclass(frozen=True)
class ConfigProblem:
    """A fault in the config, with its file and line."""

    file: Path
    line: int
    key: Key
    message: str
    kind: FaultKind = "other"

    def shown_in(self, home: Home) -> str:
        return f"{self.file.relative_to(home.root)}:{self.line}: {dotted(self.key)}: {self.message}"


class InvalidConfig(ConfigError):
    """The config can be parsed, and has these `problems`."""

    def __init__(self, home: Home, problems: list[ConfigProblem], *, after_change: bool = False) -> None:
        lines = "".join(f"\n  {problem.shown_in(home)}" for problem in problems)
        if after_change:
            heading = tr(
                "Nothing was changed, because with the change {config_file} is not valid:",
                config_file=home.config_file,
            )
        else:
            heading = tr("{config_file} is not valid:", config_file=home.config_file)
        super().__init__(heading + lines)
        self.problems = problems


def read_environment(home: Home) -> dict[str, str]:
    """Returns the process's environment over the home's `.env`. An empty variable counts as unset."""
    return environment_with(read_text(home.env_file) if home.env_file.exists() else "")


def environment_with(env_text: str) -> dict[str, str]:
    """Like `read_environment`, for a `.env` with this text."""
    stored = dotenv_values(stream=io.StringIO(env_text, newline=None), interpolate=False)
    return {
        name: value for source in (stored, STARTING_ENVIRONMENT) for name, value in source.items() if value
    }


def read_config(home: Home, files: list[Path]) -> Any:
    """Returns the config's tree as written, with its includes, and adds the files that it tries to `files`."""
    if not home.config_file.exists():
        raise ConfigError(
            tr(
                "There is no config at {config_file}. Make one with `clawbus init`.",
                config_file=home.config_file,
            )
        )
    return read_tree(home.config_file, files)


def load(home: Home, files: list[Path] | None = None) -> Loaded:
    """Adds each config file that it tries to `files`."""
    files = [] if files is None else files
    return check(
        home,
        read_config(home, files),
        read_environment(home),
        files,
        lambda: ConfigDocument(home.config_file),
    )


def check(
    home: Home,
    tree: Any,
    environment: Mapping[str, str],
    files: list[Path],
    document: Callable[[], ConfigDocument],
) -> Loaded:
    """Validates a config's tree, or raises `InvalidConfig`.

    `document` is asked for only to say where the problems are.
    """
    # Building the models takes longer than all of `config get`, which needs none of them.
    from pydantic import ValidationError

    from clawbus_common.config.ownership import apply_pin, lapse_warnings
    from clawbus_common.config.problems import meaning_problems, shape_problems
    from clawbus_common.config.schema import Config

    if not isinstance(tree, dict):
        raise ConfigError(
            tr("{config_file} must hold one object, written {{ ... }}.", config_file=home.config_file)
        )
    secrets = set(secrets_in(environment)) | set(secrets_in(expand(tree, environment, {})))
    ignored = [key for key in remove_ignored(tree) if key != ("$schema",)]
    unset: dict[Key, str] = {}
    data = expand(tree, environment, unset)
    problems = [
        ConfigFault(
            key,
            tr("${{{name}}} is not set. Add {name}=... to {env_file}.", name=name, env_file=home.env_file),
            "unset_variable",
        )
        for key, name in unset.items()
    ]
    secrets |= _read_token_files(data, home, files, problems)
    fill_from_environment(data, environment)
    try:
        config = Config.model_validate(data)
        apply_pin(config, home)
        found = list(meaning_problems(config, home))
    except ValidationError as error:
        found = list(shape_problems(error))
    problems += [problem for problem in found if problem.key not in unset]
    if problems:
        written, redactor = document(), Redactor(secrets)
        located = [
            ConfigProblem(*written.locate(key), key, redactor.text(text), kind)
            for key, text, kind in problems
        ]
        raise InvalidConfig(home, list(dict.fromkeys(located)))
    warnings = (*map(no_effect_warning, ignored), *lapse_warnings(config))
    return Loaded(config, environment, frozenset(secrets), warnings, tuple(ignored))


def no_effect_warning(key: Key) -> str:
    return tr("{key} has no effect in Clawbus.", key=dotted(key))


def _read_token_files(data: Any, home: Home, files: list[Path], problems: list[ConfigFault]) -> set[str]:
    """Puts each Telegram account's `tokenFile` in the place of its `botToken`, and returns the tokens."""
    tokens = set()
    for pattern in ("channels.telegram", "channels.telegram.accounts.*"):
        for key, account in sections_at(data, pattern.split("."), ()):
            if "tokenFile" in account:
                files.append(file := home.resolve(str(account.pop("tokenFile"))))
                try:
                    account["botToken"] = read_text(file).strip()
                    tokens.add(account["botToken"])
                except ConfigError as error:
                    problems.append(ConfigFault((*key, "tokenFile"), str(error)))
    return tokens


def fill_from_environment(data: dict[str, Any], environment: Mapping[str, str]) -> None:
    """Fills in the gateway's and the default bot's token from their variables, where the config has none."""

    def fill(section: Any, key: list[str], variable: str) -> None:
        if variable in environment and isinstance(section, dict):
            inner = section.setdefault(key[0], {} if key[1:] else environment[variable])
            if key[1:]:
                fill(inner, key[1:], variable)

    fill(data, ["gateway", "auth", "token"], GATEWAY_TOKEN_VARIABLE)
    # Only where Telegram is set up: a token that merely lies in the shell may be another program's bot.
    channels = data.get("channels")
    if isinstance(channels, dict) and isinstance(telegram := channels.get("telegram"), dict):
        accounts = telegram.get("accounts")
        if not accounts or (isinstance(accounts, dict) and "default" in accounts):
            fill(telegram, ["botToken"], "TELEGRAM_BOT_TOKEN")


def secrets_in(data: Any, name: str = "") -> Iterator[str]:
    """Yields the secrets in a JSON value: those under a secret's name, in a URL, or after a command's flag."""
    match data:
        case str():
            if SECRET_NAME.search(name) and not data.startswith(("/", "${")):
                yield data.removeprefix("Bearer ").strip()
            yield from PASSWORD_IN_URL.findall(data)
            for key, value in NAMED_VALUE.findall(data):
                yield from secrets_in(value, key)
        case list():
            for flag, item in zip([None, *data], data, strict=False):
                yield from secrets_in(item, flag if isinstance(flag, str) and flag.startswith("-") else name)
        case dict():
            for key, item in data.items():
                yield from secrets_in(item, key)
