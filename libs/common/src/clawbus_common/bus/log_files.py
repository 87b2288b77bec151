"""Takes messages out of the files of the gateway's own NATS server, which cannot always be asked to.

The server notes a deletion before it erases the message, so a kill between the two leaves bytes that no request
reaches. It also rewrites a whole block for each erased message. So the memory service finds what must go, and the
gateway drops that between two runs of the server, as the server's own compaction would. These calls block.

A block is a row of records, each with its own checksum. The format is that of the server's `filestore.go`.
"""

import json
import logging
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clawbus_common.home import durable

logger = logging.getLogger(__name__)

RECORD_HEADER = struct.Struct("<IQQH")
"""The record's length, its sequence, its time, and the length of the subject that follows."""
HAS_HEADERS = 1 << 31
ERASED = 1 << 63
TOMBSTONE = 1 << 62

Places = Mapping[str, list[int]]
"""Sequences, by the path of their block in the store. The newest block is first."""


class Message(NamedTuple):
    seq: int
    subject: str
    has_tombstone: bool


class _Record(NamedTuple):
    seq: int
    """With its flags."""
    subject: bytes
    start: int
    end: int


def find(store: Path, stream: str, is_unwanted: Callable[[Message], bool]) -> Places:
    """Returns where a stream's unwanted messages are, among those not erased. The server may be running."""
    places, tombstones = dict[str, list[int]](), set[int]()
    blocks = store.glob(f"jetstream/*/streams/{stream}/msgs/*.blk")
    # Backwards, since a tombstone comes after its message.
    for block in sorted(blocks, key=lambda path: -int(path.stem)):
        with suppress(FileNotFoundError):
            for seq, subject, _, _ in reversed(list(_records(block.read_bytes()))):
                if seq & TOMBSTONE:
                    tombstones.add(seq ^ TOMBSTONE)
                elif 0 < seq < ERASED and is_unwanted(Message(seq, subject.decode(), seq in tombstones)):
                    places.setdefault(block.relative_to(store).as_posix(), []).append(seq)
    return places


def request_compaction(store: Path, places: Places) -> None:
    """Asks the gateway to restart its server, and to drop these messages meanwhile."""
    durable.write(_request_file(store), json.dumps(places))


def compaction_requested(store: Path) -> bool:
    return _request_file(store).exists()


def compact(store: Path) -> None:
    """Drops the messages that were asked for, and the block copies of a killed server. No server may be running."""
    try:
        for pattern in ("*.blk.tmp", "*.new", ".clawbus-*"):
            for copy in store.glob(f"jetstream/*/streams/*/msgs/{pattern}"):
                durable.remove(copy)
        if compaction_requested(store):
            for name, seqs in json.loads(_request_file(store).read_bytes()).items():
                _drop(store / name, set(seqs))
    except OSError as error:
        # The server must start all the same. Whoever asked looks again, and finds what is left.
        logger.error("Cannot compact the log's files: %s", error)
    _request_file(store).unlink(missing_ok=True)


def _drop(block: Path, seqs: set[int]) -> None:
    """Rewrites a block without these messages."""
    if not block.exists():
        return
    data, kept, start, has_messages = block.read_bytes(), bytearray(), 0, False
    for record in _records(data):
        if record.seq in seqs:
            kept += data[start : record.start]
            start = record.end
        elif 0 < record.seq < TOMBSTONE:
            has_messages = True
    # The index describes the old blocks. Without one, the server reads the blocks themselves.
    durable.remove(block.with_name("index.db"))
    if has_messages:
        durable.write(block, bytes(kept) + data[start:])
    else:
        durable.remove(block)


def _records(data: bytes) -> Iterator[_Record]:
    """Yields a block's records, and stops at one that is cut short, as the last may be while the server writes."""
    start = 0
    while (body := start + RECORD_HEADER.size) <= len(data):
        length, seq, _, subject_length = RECORD_HEADER.unpack_from(data, start)
        end = start + (length & ~HAS_HEADERS)
        if not body < end <= len(data):
            return
        yield _Record(seq, data[body : body + subject_length], start, end)
        start = end


def _request_file(store: Path) -> Path:
    return store / "compaction.json"
