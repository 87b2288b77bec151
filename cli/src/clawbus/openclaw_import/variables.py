"""Gathers the variables for `.env`, and takes every secret out of the config."""

import io
import re
from itertools import count
from typing import Any

from dotenv import dotenv_values

from clawbus.openclaw_import.import_record import ImportRecord
from clawbus.openclaw_import.shapes import Tree, at
from clawbus.openclaw_import.source import OpenClawHome
from clawbus_common.config.loading import (
    GATEWAY_TOKEN_VARIABLE,
    NAMED_VALUE,
    PASSWORD_IN_URL,
    SECRET_NAME,
    STARTING_ENVIRONMENT,
)
from clawbus_common.config.source import VARIABLE, Key, dotted
from clawbus_common.text.i18n import tr
from clawbus_runner.public import key_variable

NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
NOT_OURS = re.compile(r"PATH|HOME|SHELL|NODE_\w+|CLAWBUS_HOME|OPENCLAW_(?!GATEWAY_(TOKEN|PASSWORD))\w+")
RANDOM_LOOKING = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=:-]{20,}", re.ASCII)


def in_env_file(text: str | None) -> dict[str, str]:
    """Returns the variables that have a value in the text of a `.env` file."""
    values = dotenv_values(stream=io.StringIO(text or ""), interpolate=False)
    return {name: value for name, value in values.items() if value}


class Variables:
    """Collects the variables that an import adds to `.env`."""

    def __init__(self, source: OpenClawHome, import_record: ImportRecord, stored: dict[str, str]) -> None:
        """`stored` is the home's `.env`."""
        self._source = source
        self._import_record = import_record
        self._stored = stored
        self.theirs: dict[str, str] = {}
        """What OpenClaw's variables held."""
        self.new: dict[str, str] = {}

    @property
    def environment(self) -> dict[str, str]:
        """The variables that the config's loader will see."""
        return (
            self._stored | self.new | {name: value for name, value in STARTING_ENVIRONMENT.items() if value}
        )

    def adopt(self, tree: Tree) -> None:
        """Takes over the variables of OpenClaw's `.env`, and of its config's `env`."""
        block = at(tree.pop("env", None))
        inline = {
            name: value for name, value in (block | at(block, "vars")).items() if isinstance(value, str)
        }
        if at(block, "shellEnv").get("enabled"):
            self._source.report.unsupported.append(
                tr("env.shellEnv: put the variables that you need in .env.")
            )
        self.theirs = inline | in_env_file(self._source.text(self._source.root / ".env"))
        for name, value in self.theirs.items():
            if value and re.fullmatch(r"\w+", name, re.ASCII) and not NOT_OURS.fullmatch(name):
                self._save(name, name, value)

    def keep(self, place: str, name: str, value: str) -> str:
        """Saves a secret under this name, or else a free one like it, which it returns."""
        if place not in self._import_record.variables:
            name = re.sub(r"[^A-Z0-9]+", "_", name.upper()).lstrip("_0123456789")
            name = name if SECRET_NAME.search(name) else f"{name}_SECRET".lstrip("_")
            # The end of a name is what marks it as a secret's.
            stem, _, end = name.rpartition("_")
            names = (name if n == 1 else f"{stem or 'OTHER'}_{n}_{end}" for n in count(1))
            taken = self.environment
            name = next(each for each in names if taken.get(each, value) == value)
        return self._save(place, self._import_record.variables.get(place, name), value)

    def _save(self, place: str, name: str, value: str) -> str:
        if name in self._stored:
            if self._stored[name] != value:
                self._source.report.problems.append(
                    tr("{name} in .env differs from OpenClaw's, and was kept.", name=name)
                )
        elif place not in self._import_record.variables or place != name:
            self.new[name] = value
        self._import_record.variables[place] = name
        return name

    def take_from(self, data: Any, key: Key = ()) -> None:
        """Leaves `${NAME}` in the place of each secret."""
        children = (
            data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
        )
        for part, value in list(children):
            if isinstance(value, str):
                flag = str(data[part - 1]) if isinstance(part, int) and part else ""
                label = flag if re.fullmatch(r"--?[\w-]+", flag) else str(part)
                data[part] = self._without_secrets((*key, part), label, value)
            else:
                self.take_from(value, (*key, part))

    def _without_secrets(self, key: Key, label: str, text: str) -> str:
        if names := [name for escape, name in VARIABLE.findall(text) if not escape]:
            for name in names:
                # The gateway may later be started from a shell that lacks it.
                value = self.theirs.get(name) or STARTING_ENVIRONMENT.get(name)
                if value and name not in self._stored and name not in ("PATH", "HOME"):
                    self.new[name] = value
                    self._import_record.variables[name] = name
            return text
        is_passed_on = len(key) > 1 and key[-2] in ("env", "headers")
        if SECRET_NAME.search(label) or (is_passed_on and RANDOM_LOOKING.fullmatch(text)):
            secrets = [] if text.startswith("/") else [text.removeprefix("Bearer ").strip()]
        else:
            secrets = [found for found in PASSWORD_IN_URL.findall(text) if found != "git"]
            secrets += [value for name, value in NAMED_VALUE.findall(text) if SECRET_NAME.search(name)]
        for number, secret in enumerate(filter(None, secrets)):
            name = self.keep(f"{dotted(key)}#{number}", _name_for(key), secret)
            before, found, after = text.rpartition(f"{secret}@" if f"{secret}@" in text else secret)
            text = f"{before}${{{name}}}{found.removeprefix(secret)}{after}" if found else text
        return text


def _name_for(key: Key) -> str:
    match key:
        case ("gateway", "auth", "token"):
            return GATEWAY_TOKEN_VARIABLE
        case ("models", "providers", str(provider), "apiKey"):
            return key_variable(provider)
        case ("channels", "telegram", "botToken") | (*_, "accounts", "default", "botToken"):
            return "TELEGRAM_BOT_TOKEN"
        case (*_, "accounts", account, "botToken"):
            return f"TELEGRAM_{account}_BOT_TOKEN"
        case (*_, "env", str(name)):
            return f"{key[2]}_{name}"
    words = [part for part in key[1:] if part not in ("providers", "servers", "entries", "defaults", "list")]
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", "_".join(map(str, words)))
