"""A command's output on disk: its start and its latest part, with secrets taken out before any cut."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

from clawbus_common.text.redaction import MARK, SHORTEST_SECRET

PART_BYTES = 256 * 1024
LATEST_PARTS = 3


class OutputWriter:
    """Writes output into numbered parts. The first part stays, and so do the latest few."""

    def __init__(self, folder: Path, secrets: list[str]) -> None:
        self.size = 0
        self._folder = folder
        self._secrets = secrets
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""

    def hide(self, secret: str) -> None:
        """Takes one more secret out of the output from now on."""
        if len(secret) >= SHORTEST_SECRET:
            self._secrets = sorted([*self._secrets, secret], key=len, reverse=True)

    def write(self, data: bytes, *, last: bool = False) -> None:
        text = self._held + self._decoder.decode(data, last)
        shown, done = [], 0
        end = len(text) if last else self._unfinished(text, 0)
        for found in re.finditer("|".join(map(re.escape, self._secrets)), text) if self._secrets else ():
            if found.start() >= end:
                break
            shown += [text[done : found.start()], MARK]
            if (done := found.end()) > end:
                end = self._unfinished(text, done)
        self._held = text[end:]
        self._append("".join([*shown, text[done:end]]).encode())

    def _unfinished(self, text: str, first: int) -> int:
        """Returns where a secret may begin whose rest is still to come."""
        starts = (
            start
            for secret in self._secrets
            for start in range(max(len(text) - len(secret) + 1, first), len(text))
            if secret.startswith(text[start:])
        )
        return min(starts, default=len(text))

    def _append(self, data: bytes) -> None:
        while data:
            number, used = divmod(self.size, PART_BYTES)
            with (self._folder / str(number)).open("ab") as part:
                written = part.write(data[: PART_BYTES - used])
            self.size, data = self.size + written, data[written:]
            if not used and number > LATEST_PARTS:
                (self._folder / str(number - LATEST_PARTS)).unlink()


def size(folder: Path) -> int:
    """Returns how many bytes have been written in all."""
    with suppress(FileNotFoundError, ValueError):
        last = max(int(part.name) for part in folder.iterdir())
        return last * PART_BYTES + (folder / str(last)).stat().st_size
    return 0


def read(folder: Path, start: int, end: int) -> str:
    """Returns the characters that begin in this range of bytes."""
    data = b""
    for number in range(start // PART_BYTES, (end + 3) // PART_BYTES + 1):
        base = number * PART_BYTES
        try:
            data += (folder / str(number)).read_bytes()[max(start - base, 0) : end + 3 - base]
        except FileNotFoundError:
            if base < end:
                return "[This part of the output is no longer kept.]"
    length = end - start
    while length < len(data) and data[length] & 0xC0 == 0x80:
        length += 1
    return data[:length].decode(errors="ignore")


def excerpt(folder: Path, start: int, end: int, most: int) -> str:
    """Returns all of a short range, and both ends of a long one."""
    if end - start <= most:
        return read(folder, start, end)
    head_end, tail_start = start + most // 3, end - most * 2 // 3
    gap = f"\n[{tail_start - head_end} bytes left out, from offset {head_end}]\n"
    return read(folder, start, head_end) + gap + read(folder, tail_start, end)
