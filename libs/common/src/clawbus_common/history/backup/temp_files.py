"""A backup's unfinished file. A killed backup leaves one, which holds conversations and keys under a hidden name."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from clawbus_common.config.live import LiveConfig
from clawbus_common.home import durable

DRAFT_SUFFIX = ".unfinished"


@contextmanager
def temp_file_for(config: LiveConfig, file: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """Opens a temporary file beside `file`, locked while its writer lives. A link in the home says where it is."""
    descriptor, name = tempfile.mkstemp(DRAFT_SUFFIX, f".{file.name[:60]}.", file.parent)
    draft = Path(name)
    link = _links(config) / draft.name
    try:
        with os.fdopen(descriptor, "wb") as stream:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(stream, fcntl.LOCK_EX)
            # A home on a full disk must still be backed up.
            with suppress(OSError):
                durable.make_folder(link.parent, 0o700)
                link.symlink_to(draft.absolute())
                durable.sync(link.parent)
            yield draft, stream
    finally:
        draft.unlink(missing_ok=True)
        link.unlink(missing_ok=True)


def remove_abandoned_drafts(config: LiveConfig) -> None:
    """Deletes those whose writer has died. It blocks."""
    home = config.home
    for folder in (_links(config), home.root, home.resolve(config.current.backup.folder)):
        for path in folder.glob(f".*{DRAFT_SUFFIX}"):
            draft = path.resolve()
            # It is still locked, or on a disk that is not there now.
            with suppress(OSError), draft.open("rb") as stream:
                fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if draft.name == path.name and draft.stat().st_size:
                    durable.remove(draft)
                    path.unlink(missing_ok=True)


def _links(config: LiveConfig) -> Path:
    return config.home.run / "backups"
