"""The installed skills' folders, and beside them a record of where each came from and what it was given."""

import hashlib
import shutil
import stat
import unicodedata
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from pydantic import BaseModel, ValidationError

from clawbus_common.errors import ClawbusError
from clawbus_common.home import durable
from clawbus_common.home.files import Folders
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.skill_installer.contents import Contents, entries_in
from clawbus_runner.skill_installer.sources import SkillSource
from clawbus_runner.skills.discovery import installed_root

WrittenGrant = dict[str, Any]


class InstallRecord(BaseModel):
    """What was installed in a skill's folder, kept in `.installed/`."""

    name: str
    folder: str
    source: SkillSource
    version: str | None
    digests: dict[str, str]
    offered: list[WrittenGrant] = []
    granted: list[WrittenGrant] = []
    """What removing the skill takes away. A grant that the owner had written before is not among them."""


def digests_of(contents: Contents) -> dict[str, str]:
    """Returns each file's SHA-256, by which later edits are noticed."""
    return {name: hashlib.sha256(file.data).hexdigest() for name, file in contents.items()}


class SkillStore:
    """The installed skills of one agent, or those of all, with their records."""

    def __init__(self, home: Home, agent_id: str | None) -> None:
        self.agent_id = agent_id
        self.root = installed_root(home, agent_id).resolve()
        self._records = self.root / ".installed"
        self._backups = home.root / "skill-backups"

    def records(self) -> list[InstallRecord]:
        return [_read_record(file) for file in sorted(self._records.glob("*.json"))]

    def find(self, name: str) -> InstallRecord | None:
        return next((r for r in self.records() if name in (r.name, r.folder, r.source.reference)), None)

    def save(self, record: InstallRecord) -> None:
        data = record.model_dump_json(indent=2).encode()
        Folders(self.root).update(str(self._records / f"{record.folder}.json"), lambda _: data)

    def forget(self, record: InstallRecord) -> None:
        durable.remove(self._records / f"{record.folder}.json")

    def edits(self, folder_name: str, record: InstallRecord | None) -> list[str]:
        """Returns the files that differ from what was installed. Without a record, all of them do."""
        folder = self.root / folder_name
        if folder.is_symlink() or folder.is_file():
            return [folder_name]
        if not folder.exists():
            return []
        now = {}
        for entry in entries_in(folder):
            name = unicodedata.normalize("NFC", entry.name)
            now[name] = ""
            if stat.S_ISREG(entry.mode):
                with entry.open() as file:
                    now[name] = hashlib.sha256(file.read()).hexdigest()
        changed = {name for name, _ in now.items() ^ (record.digests if record else {}).items()}
        return sorted(changed | ({".git"} if (folder / ".git").exists() else set()))

    def replace(
        self, folder_name: str, record: InstallRecord | None, contents: Contents | None
    ) -> Path | None:
        """Puts these files, or none, in a folder's place. If it had edits, returns where they are kept."""
        folder, backup = self.root / folder_name, None
        self.root.mkdir(exist_ok=True)
        # Hidden, so that a turn which starts meanwhile finds no half-written skill.
        with TemporaryDirectory(dir=self.root, prefix=".") as staging:
            for name, file in (contents or {}).items():
                path = Path(staging, "new", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(mode=0o755 if file.executable else 0o644)
                path.write_bytes(file.data)
            durable.sync_file_systems([staging])
            if self.edits(folder_name, record):
                self._backups.mkdir(exist_ok=True)
                dated = mkdtemp(dir=self._backups, prefix=f"{datetime.now().astimezone():%Y-%m-%d}-")
                backup = Path(shutil.move(folder, Path(dated, folder_name)))
            elif folder.exists():
                folder.rename(Path(staging, "old"))
            if contents:
                Path(staging, "new").rename(folder)
        durable.sync_file_systems([self.root, self._backups])
        return backup


def _read_record(file: Path) -> InstallRecord:
    try:
        record = InstallRecord.model_validate_json(file.read_bytes())
    except ValidationError:
        record = None
    if not record or record.folder != file.stem:
        raise ClawbusError(
            tr("{file} is damaged. Delete it, and install that skill again with --force.", file=file)
        )
    return record
