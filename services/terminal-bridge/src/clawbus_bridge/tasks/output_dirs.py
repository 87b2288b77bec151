"""Puts files into the folders of `terminals.outputDirs`, and nowhere else. These calls block."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.home.files import Folders
from clawbus_common.text.i18n import tr

DESKTOP = re.compile(r"(?:my |the |我的|我|电脑)*(?:desktop|桌面上?)", re.IGNORECASE)
# What Windows refuses too, since the folder may be a share.
UNFIT_FOR_A_NAME = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]+')
LONGEST_STEM_BYTES = 180
LONGEST_NAME_BYTES = 255
LONGEST_SUFFIX = 12
LONGEST_PATH = 1024


class NotAllowed(ClawbusError):
    """The folder is not under `terminals.outputDirs`."""


def allowed_folders(config: LiveConfig) -> list[Path]:
    return [config.home.resolve(folder) for folder in config.current.terminals.output_dirs]


def is_desktop(folder: Path) -> bool:
    return bool(DESKTOP.fullmatch(folder.name))


def choose(config: LiveConfig, wanted_dir: str | None) -> Path:
    """Returns the real folder that a caller means, if files can be put there. It need not exist yet."""
    allowed = allowed_folders(config)
    if not allowed:
        raise NotAllowed(tr("No folder is set up for files. Add one to terminals.outputDirs."))
    wanted = (wanted_dir or "").strip() or str(allowed[0])
    if "\0" not in wanted and len(wanted) <= LONGEST_PATH:
        for meant in _meanings(wanted, allowed):
            real = Path(os.path.realpath(meant))
            if any(map(real.is_relative_to, allowed)):
                _check_writable(real)
                return real
    raise NotAllowed(
        tr(
            "That folder is not allowed. Files can go to {folders} (terminals.outputDirs).",
            folders=", ".join(map(str, allowed)),
        )
    )


def save(config: LiveConfig, wanted_dir: str | None, name: str, data: bytes) -> Path:
    """Writes a file and returns its path. A name that is taken gets a number, unless that file has the same bytes."""
    folder = choose(config, wanted_dir)
    root = next(filter(folder.is_relative_to, allowed_folders(config)))
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ClawbusError(
            tr("Cannot make the folder {path}: {cause}.", path=root, cause=error.strerror)
        ) from None
    return folder / Folders(root).add(str(folder), _names(name), data)


def _meanings(wanted: str, allowed: list[Path]) -> Iterator[Path]:
    """Yields the folders that a caller's words may mean.

    A voice model knows the folders by name, and a container has the desktop somewhere other than `~`.
    """
    if (path := Path(os.path.expanduser(wanted))).is_absolute():  # noqa: PTH111 - this one never raises
        yield path
    first, *rest = PurePosixPath(wanted.removeprefix("~/")).parts or ("",)
    named = [folder for folder in allowed if folder.name.lower() == first.lower()]
    if DESKTOP.fullmatch(first):
        named += filter(is_desktop, allowed)
        if not wanted.startswith("~"):
            named.append(allowed[0])
    if named:
        yield named[0].joinpath(*rest)


def _check_writable(folder: Path) -> None:
    existing = next(filter(os.path.lexists, (folder, *folder.parents)))
    if not os.path.isdir(existing):  # noqa: PTH112 - this one never raises
        raise ClawbusError(tr("{path} is not a folder.", path=existing))
    if not os.access(existing, os.W_OK | os.X_OK):
        raise ClawbusError(tr("Clawbus may not write to {path}.", path=existing))
    if any(len(part.encode(errors="replace")) > LONGEST_NAME_BYTES for part in folder.parts):
        raise ClawbusError(tr("A folder's name may have up to {limit} bytes.", limit=LONGEST_NAME_BYTES))


def _names(name: str) -> Iterator[str]:
    """Yields a safe form of a file's name, and then numbered ones."""
    path = PurePosixPath(" ".join(UNFIT_FOR_A_NAME.sub(" ", name).split()).strip(". ") or "file")
    stem, suffix = (path.stem, path.suffix) if len(path.suffix) <= LONGEST_SUFFIX else (path.name, "")
    stem = stem.encode(errors="replace")[:LONGEST_STEM_BYTES].decode(errors="ignore")
    yield stem + suffix
    for number in itertools.count(2):
        yield f"{stem} ({number}){suffix}"
