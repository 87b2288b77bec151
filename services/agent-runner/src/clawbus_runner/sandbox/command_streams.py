"""A command's input and output, as its monitor holds them: two pipes, or a terminal."""

import os
import termios
from contextlib import suppress

from clawbus_common.home.command_folder import COLUMNS, ROWS, CommandFolder

END_OF_FILE = b"\x04"


class Streams:
    """The monitor's ends. `theirs` are the command's stdin and output, which the monitor closes once it has begun."""

    def __init__(self, command: CommandFolder, *, takes_input: bool, terminal: bool) -> None:
        self._command = command
        self._terminal = terminal
        self._sent = 0
        if terminal:
            self.output, output = os.openpty()
            termios.tcsetwinsize(output, (ROWS, COLUMNS))
            stdin, feed = output, os.dup(self.output)
        else:
            (stdin, feed), (self.output, output) = os.pipe(), os.pipe()
        self.theirs = stdin, output
        self._input: int | None = feed
        os.set_blocking(feed, False)
        os.set_blocking(self.output, False)
        if not takes_input:
            self._end_input()

    def read(self) -> bytes | None:
        """Returns new output, None if there is none yet, and no bytes at its end."""
        try:
            return os.read(self.output, 65536)
        except BlockingIOError:
            return None
        except OSError:  # That is how a terminal ends.
            return b""

    def feed_input(self) -> None:
        """Passes on what `process` has written since the last time."""
        if self._input is None:
            return
        complete, pending = self._command.end_of_input_file.exists(), b""
        with suppress(FileNotFoundError), self._command.input_file.open("rb") as file:
            file.seek(self._sent)
            pending = file.read(65536)
        if pending:
            with suppress(OSError):
                self._sent += os.write(self._input, pending)
        elif complete:
            self._end_input()

    def _end_input(self) -> None:
        if self._input is not None:
            if self._terminal:
                with suppress(OSError):
                    os.write(self._input, END_OF_FILE)
            os.close(self._input)
            self._input = None
