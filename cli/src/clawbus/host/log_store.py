"""Gets the folder of the gateway's own server ready, while no server runs."""

import shutil
from pathlib import Path

from clawbus.host.lost_tail import note_loss
from clawbus.host.nats_server.store import OPENED_BY, oldest_for
from clawbus_common.bus.nats_versions import Version
from clawbus_common.events import subjects
from clawbus_common.home import durable
from clawbus_common.home.paths import Home

STREAMS = "jetstream/*/streams"


def prepare_store(home: Home, version: Version) -> None:
    """Makes the log's folder, upgrades one that NATS 2.9 wrote, and notes which server opens it."""
    store = home.log
    durable.make_folder(store, 0o700)
    if is_first := not (store / OPENED_BY).exists():
        _upgrade(home)
    if is_first or version[:2] > oldest_for(store)[:2]:
        durable.write(store / OPENED_BY, f"{version}\n")


def _upgrade(home: Home) -> None:
    """Takes over from NATS 2.9, which synced nothing."""
    # Its indexes can lag behind its blocks. A newer server would believe them once, and needs none.
    for index in home.log.glob(f"{STREAMS}/*/msgs/*.idx"):
        index.unlink()
    # What has lost its description is made again, with its old files. So a stream keeps its events, but a
    # consumer would get a position that nobody has checked.
    for stream in home.log.glob(f"{STREAMS}/*"):
        is_described = _is_described(stream)
        if not is_described and stream.name == subjects.STREAM:
            note_loss(home)
        for consumer in stream.glob("obs/*"):
            if not (is_described and _is_described(consumer)):
                shutil.rmtree(consumer)
        if not is_described and stream.is_dir():
            (stream / "meta.inf").write_bytes(b"")  # The server writes only an empty one again.
    durable.sync_file_systems([home.log])


def _is_described(folder: Path) -> bool:
    return all(file.is_file() and file.stat().st_size for file in (folder / "meta.inf", folder / "meta.sum"))
