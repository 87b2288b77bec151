"""Reads the stored output of a command that has a terminal. Only so much of it is played, since that is slow."""

from pathlib import Path

from clawbus_runner.sandbox import command_output
from clawbus_runner.tools.terminal.screen import Terminal

OPENING_BYTES = 2_000
"""A program sets the terminal's modes as it starts."""
LATEST_BYTES = 30_000


def terminal_at(output: Path, offset: int) -> Terminal:
    """Returns the terminal as it was after so many bytes of output."""
    opening = min(OPENING_BYTES, offset)
    latest = max(offset - LATEST_BYTES, opening)
    return Terminal(command_output.read(output, 0, opening) + command_output.read(output, latest, offset))


def read(output: Path, start: int, end: int) -> str:
    """Returns what a range of bytes put on the screen."""
    return terminal_at(output, start).show(command_output.read(output, start, end)) if start < end else ""
