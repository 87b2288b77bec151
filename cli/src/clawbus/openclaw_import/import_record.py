"""What earlier imports brought, by which a later one tells the user's edits from the source's."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from clawbus_common.events import subjects
from clawbus_common.home import durable
from clawbus_common.home.paths import Home


class ImportRecord(BaseModel):
    """The settings, variables and files that were imported from one folder, kept in `state/imports/`."""

    config: dict[str, Any] | None = None
    """The converted config, which names its secrets and holds none."""
    variables: dict[str, str] = {}
    """The name in `.env` of each secret, by where the source had it."""
    files: dict[str, str] = {}
    """The digest of each file as it came, by its path in the home."""

    @classmethod
    def read(cls, home: Home, source: Path) -> Self:
        try:
            return cls.model_validate_json(_file(home, source).read_bytes())
        except (FileNotFoundError, ValidationError):
            # Without one, everything in the home counts as the user's own, and stays.
            return cls()

    def save(self, home: Home, source: Path) -> None:
        file = _file(home, source)
        durable.make_folder(file.parent, 0o700)
        durable.write(file, self.model_dump_json())


def _file(home: Home, source: Path) -> Path:
    return home.root / "state/imports" / f"{subjects.token(source.as_uri())}.json"
