"""OpenClaw's state folder, which is only ever read, and what the paths in its config mean on this machine."""

import json
import os
import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import json5

from clawbus.openclaw_import.report import ImportReport
from clawbus.openclaw_import.shapes import Tree
from clawbus.openclaw_import.transcripts.databases import has_table, open_database
from clawbus_common.config.source import read_tree
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

CONFIG_NAMES = ("openclaw.json", "clawdbot.json", "moltbot.json")
STATE_FOLDER = re.compile(r"(?:^|/)\.(?:openclaw|clawdbot|moltbot)(?:-[^/]+)?(?:/|$)", re.IGNORECASE)
USERS_FOLDER = re.compile(r"(?:~|/root|%USERPROFILE%|(?:[A-Z]:)?/(?:home|Users)/[^/]+)/", re.IGNORECASE)
DRIVE = re.compile(r"([A-Za-z]):/")


def find_root(given: Path) -> Path:
    """Returns OpenClaw's state folder, given that folder, its parent or its config file."""
    given = given.expanduser().resolve()
    if not os.path.exists(given):  # noqa: PTH110 - `Path.exists` raises where a parent cannot be read
        raise ClawbusError(
            tr("There is no folder {given}. Give OpenClaw's state folder, such as ~/.openclaw.", given=given)
        )
    candidates = [given.parent] if given.name in CONFIG_NAMES else [given, given / ".openclaw"]
    for root in candidates:
        if any((root / name).exists() for name in CONFIG_NAMES) or any(root.glob("agents/*/sessions")):
            return root.resolve()
    raise ClawbusError(
        tr("{given} holds no openclaw.json. Give OpenClaw's state folder, such as ~/.openclaw.", given=given)
    )


def slashed(written: str) -> str:
    """Returns a path of any system with single forward slashes."""
    return re.sub(r"[\\/]+", "/", written.strip())


@dataclass(frozen=True)
class OpenClawHome:
    """Reads OpenClaw's files and tables. What cannot be read becomes a problem in the report, and counts as absent."""

    root: Path
    report: ImportReport

    @property
    def database(self) -> Path:
        return self.root / "state/openclaw.sqlite"

    def config(self) -> Tree:
        file = next((self.root / name for name in CONFIG_NAMES if (self.root / name).exists()), None)
        tree = read_tree(file, []) if file else {}
        if not isinstance(tree, dict):
            raise ClawbusError(tr("{file} must hold one object, written {{ ... }}.", file=file))
        return tree

    def locate(self, written: str) -> Path | None:
        """Finds where a path lies now, though the folder may have been copied here from another machine."""
        path = slashed(written)
        if inside := STATE_FOLDER.search(path):
            places = [self.root / path[inside.end() :]]
        elif drive := DRIVE.match(path):
            places = [Path("/mnt", drive[1].lower(), path[3:])]
        else:
            places = []
        places.append(self.root / os.path.expanduser(path))  # noqa: PTH111 - it never raises
        if user := USERS_FOLDER.match(path):
            places.append(self.root.parent / path[user.end() :])
        # A state folder may have had any name, so a path's end may still be found in this one.
        parts = [part for part in path.split("/") if part]
        places += [self.root.joinpath(*parts[start:]) for start in range(1, len(parts)) if not inside]
        return next((place.resolve() for place in places if os.path.exists(place)), None)  # noqa: PTH110

    def text(self, file: Path) -> str | None:
        try:
            return file.read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            return None
        except UnicodeDecodeError:
            self.report.problems.append(
                tr("{file} is not UTF-8 text. Save it as UTF-8, and import again.", file=file)
            )
        except OSError as error:
            self.report.problems.append(tr("Cannot read {file}: {cause}.", file=file, cause=error.strerror))
        return None

    def json(self, file: Path) -> Any:
        return None if (text := self.text(file)) is None else self.parse(text, str(file))

    def parse(self, text: Any, name: str) -> Any:
        """Parses JSON or JSON5. `name` says in the report what was damaged."""
        # The quick parser comes first: the lenient one takes seconds for a long file.
        for parser in (json.loads, json5.loads):
            try:
                return parser(text)
            except (ValueError, TypeError, AttributeError, RecursionError):
                continue
        self.report.problems.append(tr("{name} is damaged (it is not JSON), and was left out.", name=name))
        return None

    def rows(self, file: Path, table: str) -> Iterator[Tree]:
        """Yields the rows of a SQLite table, if the file and the table exist."""
        if not file.is_file():
            return
        try:
            with open_database(file) as connection:
                if has_table(connection, table):
                    yield from map(dict, connection.execute(f"SELECT * FROM {table}"))
        except (OSError, sqlite3.Error) as error:
            self.report.problems.append(
                tr(
                    "Cannot read all of the table {table} in {file}: {error}.",
                    table=table,
                    file=file,
                    error=error,
                )
            )
