"""Takes deleted messages out of the files of the gateway's own NATS server.

The server cannot be asked to. A plain deletion leaves a message's bytes in its block, and so does an erasure that
is killed halfway: the server notes the deletion first, and then refuses to erase what is deleted. So the memory
service looks for such remains, and the gateway drops them between two runs of the server, as the server's own
compaction would. Only what the running server has called deleted is ever dropped. These calls block.

A block is a row of records, each with its own checksum. The format is that of `server/filestore.go`.
"""

import json
import logging
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clawbus_common import durable

logger = logging.getLogger(__name__)

RECORD_HEADER = struct.Struct("<IQQH")
"""The record's length, its sequence, its time, and the length of the subject that follows."""
HAS_HEADERS = 1 << 31
ERASED_OR_TOMBSTONE = 0b11 << 62

Remains = Mapping[str, list[int]]
"""Sequences, by the path of their block in the store."""


class _Record(NamedTuple):
    seq: int
    """0 for one that holds no message."""
    subject: bytes
    start: int
    end: int


def find_remains(store: Path, stream: str, is_unwanted: Callable[[int, bytes], bool]) -> Remains:
    """The messages in a stream's files of whose sequence and subject the condition is true."""
    remains = {}
    for block in store.glob(f"jetstream/*/streams/{stream}/msgs/*.blk"):
        with suppress(FileNotFoundError):
            records = _records(block.read_bytes())
            if seqs := [each.seq for each in records if each.seq and is_unwanted(each.seq, each.subject)]:
                remains[block.relative_to(store).as_posix()] = seqs
    return remains


def request_compaction(store: Path, remains: Remains) -> None:
    durable.write(_request_file(store), json.dumps(remains))


def compaction_requested(store: Path) -> bool:
    return _request_file(store).exists()


def compact(store: Path) -> None:
    """Drops the remains that were asked for, and the block copies of a killed server. No server may be running."""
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
    if not block.exists():
        return
    data, kept, start = block.read_bytes(), bytearray(), 0
    for record in _records(data):
        if record.seq in seqs:
            kept += data[start : record.start]
            start = record.end
    kept += data[start:]
    # The index describes the old blocks. Without one, the server reads the blocks themselves.
    durable.remove(block.with_name("index.db"))
    if kept:
        durable.write(block, bytes(kept))
    else:
        durable.remove(block)


def _records(data: bytes) -> Iterator[_Record]:
    """Stops at a record that is cut short, as the last may be while the server writes it."""
    start = 0
    while (body := start + RECORD_HEADER.size) <= len(data):
        length, seq, _, subject_length = RECORD_HEADER.unpack_from(data, start)
        end = start + (length & ~HAS_HEADERS)
        if not body < end <= len(data):
            return
        yield _Record(0 if seq & ERASED_OR_TOMBSTONE else seq, data[body : body + subject_length], start, end)
        start = end


def _request_file(store: Path) -> Path:
    return store / "compaction.json"
