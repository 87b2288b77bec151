"""Writes a backup's files into a folder, and points the config at their new places."""

import os
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path

from clawbus.restore.reading import BackupFile, BackupItem, DeletedFile
from clawbus_common.config.document import ConfigDocument
from clawbus_common.config.editing import literal
from clawbus_common.errors import ClawbusError
from clawbus_common.history.backup.layout import HOME_RELATIVE_KEYS, BackupHeader
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr


def unpack(items: Iterable[BackupItem], header: BackupHeader, staging: Path, home: Home) -> None:
    """Writes the files, folders and symlinks among a backup's items into `staging`."""
    links: dict[str, str] = {}
    folders: dict[str, tarfile.TarInfo] = {}
    for item in items:
        if not isinstance(item, BackupFile | DeletedFile):
            continue
        path = staging / item.place
        links.pop(item.place, None)
        folders.pop(item.place, None)
        if isinstance(item, DeletedFile):
            remove(path)
        elif item.member.isdir():
            if not path.is_dir():
                remove(path)
                path.mkdir(mode=0o700)
            folders[item.place] = item.member
        elif item.content:
            remove(path)
            with path.open("xb") as file:
                shutil.copyfileobj(item.content, file)
            _describe(path, item.member, 0o400)
        else:
            remove(path)
            links[item.place] = item.member.linkname
    for place, member in folders.items():
        if (staging / place).is_dir():
            _describe(staging / place, member, 0o700)
    # Last, so that nothing is written through one.
    for place, target in links.items():
        if (path := staging / place).parent.resolve() == path.parent and path.parent.is_dir():
            path.symlink_to(_moved(target, header, home))


def remove(path: Path) -> None:
    """Deletes a file, a link or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _describe(path: Path, member: tarfile.TarInfo, least_mode: int) -> None:
    path.chmod(member.mode & 0o777 | least_mode)
    os.utime(path, (member.mtime, member.mtime))


def _moved(target: str, header: BackupHeader, home: Home) -> str:
    for place, old in {"": header.home, **header.outside}.items():
        if Path(target).is_relative_to(old):
            return str(home.root / place / Path(target).relative_to(old))
    return target


def adapt_config(header: BackupHeader, staging: Home, home: Home, *, own_broker: bool) -> None:
    """Comments stay, and so does each value that is still right."""
    if staging.config_file.is_symlink():
        raise ClawbusError(tr("The backup holds no config."))
    document = ConfigDocument(staging.config_file)
    for path in header.paths:
        place = path.place or ""
        value = literal(place if path.key[-1] in HOME_RELATIVE_KEYS else str(home.root / place))
        if isinstance(written := document.get(path.key), str) and written != value:
            document.set(path.key, value)
    if own_broker:
        document.remove(("bus",))
    for file, text in document.texts.items():
        if text != document.original[file]:
            mode = file.stat().st_mode
            file.unlink()
            file.touch(mode & 0o777)
            file.write_bytes(text.encode())
