"""Plays a command's output on an emulated terminal, and reads the text off it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyte

from clawbus_common.home.command_folder import COLUMNS, ROWS

APPLICATION_CURSOR, BRACKETED_PASTE = 1, 2004
FULL_SCREEN_MODES = {47, 1047, 1049}
WRAPS = -1
"""The column in which a row is marked whose text goes on in the next."""
# Colours, strings for the terminal itself, and newer controls that pyte would print or fail on.
UNSHOWN = re.compile(
    r"\x1b\[(?:[\d;:]*m|[<=>][\d;]*[@-~]|\?[\d;]*(?![hl])[@-~]|[\d;?]*[ -/]+[@-~])"
    r"|\x1b[\]P_^][^\x07\x1b]*(?:\x07|\x1b\\)"
)
CONTROL = re.compile(r"(\x1b\[[ -?]*[@-~])")
REPEAT = re.compile(r"([^\x1b])\x1b\[(\d{1,3})b")
UNFINISHED = re.compile(r"\x1b(\[[ -?]*|[\]P_^][^\x07\x1b]*)?\Z")

Row = Mapping[int, pyte.screens.Char]


class Screen(pyte.Screen):
    """Adds what an xterm has and pyte lacks: scrollback, the alternate screen and scrolling on demand."""

    def __init__(self) -> None:
        self.scrollback: list[Row] = []
        self.private_modes: set[int] = set()
        self._normal: tuple[dict[int, Any], int, int] | None = None
        self._is_drawing = False
        super().__init__(COLUMNS, ROWS)

    @property
    def is_full_screen(self) -> bool:
        return self._normal is not None

    @property
    def normal_cursor_row(self) -> int:
        """Where the cursor is, or will be once a full-screen program ends, counted from the first line."""
        return len(self.scrollback) + (self._normal[2] if self._normal else self.cursor.y)

    def rows(self) -> list[Row]:
        shown: list[Row] = [dict(self.buffer[y]) for y in range(self.lines)]
        return shown if self.is_full_screen else [*self.scrollback, *shown]

    def draw(self, data: str) -> None:
        self._is_drawing = True
        super().draw(data)
        self._is_drawing = False

    def index(self) -> None:
        if self._is_drawing:
            self.buffer[self.cursor.y][WRAPS] = self.default_char
        top, bottom = self.margins or (0, self.lines - 1)
        if self.cursor.y == bottom and top == 0 and not self.is_full_screen:
            self.scrollback.append(self.buffer[top])
        super().index()

    def erase_in_line(self, how: int = 0, private: bool = False) -> None:
        self.buffer[self.cursor.y].pop(WRAPS, None)
        super().erase_in_line(how, private)

    def erase_in_display(self, how: int = 0, *args: Any, **kwargs: Any) -> None:
        for y in range(0 if how else self.cursor.y, self.lines):
            self.buffer[y].pop(WRAPS, None)
        super().erase_in_display(how, *args, **kwargs)

    def scroll_up(self, count: int = 1) -> None:
        y, self.cursor.y = self.cursor.y, self.margins.bottom if self.margins else self.lines - 1
        for _ in range(min(count or 1, self.lines)):
            self.index()
        self.cursor.y = y

    def scroll_down(self, count: int = 1) -> None:
        y, self.cursor.y = self.cursor.y, self.margins.top if self.margins else 0
        for _ in range(min(count or 1, self.lines)):
            self.reverse_index()
        self.cursor.y = y

    def set_mode(self, *modes: int, **kwargs: Any) -> None:
        if kwargs.get("private"):
            self.private_modes.update(modes)
            if FULL_SCREEN_MODES.intersection(modes) and self._normal is None:
                self._normal = dict(self.buffer), self.cursor.x, self.cursor.y
                self.buffer.clear()
        super().set_mode(*modes, **kwargs)

    def reset_mode(self, *modes: int, **kwargs: Any) -> None:
        if kwargs.get("private"):
            self.private_modes.difference_update(modes)
            if FULL_SCREEN_MODES.intersection(modes) and self._normal is not None:
                (rows, self.cursor.x, self.cursor.y), self._normal = self._normal, None
                self.buffer.clear()
                self.buffer.update(rows)
        super().reset_mode(*modes, **kwargs)


class Stream(pyte.Stream):
    csi = pyte.Stream.csi | {"S": "scroll_up", "T": "scroll_down"}
    events = pyte.Stream.events | {"scroll_up", "scroll_down"}


class Terminal:
    """A terminal on which a command's earlier output has been played."""

    def __init__(self, earlier: str = "") -> None:
        self.screen = Screen()
        self._stream = Stream(self.screen)
        self._unfinished = ""
        self._play(earlier)

    def show(self, output: str) -> str:
        """Plays more output. Returns a full-screen program's screen, or else the lines from the first that changed."""
        before = [] if self.screen.is_full_screen else self.screen.rows()
        cursor_row = self.screen.normal_cursor_row
        self._play(output)
        rows = self.screen.rows()
        if self.screen.is_full_screen:
            return "\n".join(map(_text, rows)).strip("\n")
        changed = (y for y, (old, new) in enumerate(zip(before, rows, strict=False)) if old != new)
        first = min(next(changed, cursor_row), cursor_row)
        return "".join(map(_line, rows[first:])).strip("\n")

    def _play(self, output: str) -> None:
        output = self._unfinished + output
        self._unfinished = found[0] if (found := UNFINISHED.search(output)) else ""
        output = UNSHOWN.sub("", output.removesuffix(self._unfinished))
        output = REPEAT.sub(lambda repeat: repeat[1] * (int(repeat[2]) + 1), output)
        # One at a time: pyte raises for a control with too many numbers, and would drop all that follows.
        for piece in CONTROL.split(output):
            with suppress(TypeError, UnboundLocalError):
                self._stream.feed(piece)


def _cells(row: Row) -> str:
    return "".join(row[x].data if x in row else " " for x in range(max(row, default=-1) + 1))


def _text(row: Row) -> str:
    return _cells(row).rstrip()


def _line(row: Row) -> str:
    """Returns a row with its newline, or without where it wrapped: a long address must stay in one piece."""
    return _cells(row) if WRAPS in row else _text(row) + "\n"
