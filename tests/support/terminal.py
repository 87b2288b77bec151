"""A `clawbus` command on a real terminal, with someone at the keyboard."""

import asyncio
import os
import pty
import sys
import termios
from contextlib import asynccontextmanager

from tests.support.harness import CLAWBUS, until

CTRL_C, CTRL_D = "\x03", "\x04"
# Only a process's controlling terminal turns Ctrl-C into a signal, which a background test run ignores.
LOGIN = (
    "import os, signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); "
    "os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
)


class Terminal:
    def __init__(self, keyboard, process):
        self._keyboard, self._process = keyboard, process
        self._shown = b""
        self._read_to = 0
        self._closed = asyncio.Event()
        asyncio.get_running_loop().add_reader(keyboard, self._read)

    def _read(self):
        try:
            data = os.read(self._keyboard, 65536)
        except OSError:
            data = b""
        self._shown += data
        if not data:
            asyncio.get_running_loop().remove_reader(self._keyboard)
            self._closed.set()

    @property
    def screen(self):
        return self._shown.decode(errors="replace")

    async def sees(self, text):
        """Waits for the text, after whatever was last waited for."""
        await until(lambda: text in self.screen[self._read_to :] or self._closed.is_set())
        assert text in self.screen[self._read_to :]
        self._read_to = self.screen.index(text, self._read_to) + len(text)

    def press(self, keys):
        os.write(self._keyboard, keys.encode())

    async def answer(self, question, text=""):
        await self.sees(question)
        await self.sees(": ")
        self.press(f"{text}\r")

    async def exit_code(self):
        await until(self._closed.is_set)
        return await self._process.wait()


@asynccontextmanager
async def in_terminal(clawbus, *arguments):
    keyboard, device = pty.openpty()
    termios.tcsetwinsize(device, (40, 120))
    env = clawbus.env | {"TERM": "xterm", "COLUMNS": "120", "PROMPT_TOOLKIT_NO_CPR": "1"}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-IS", "-c", LOGIN, CLAWBUS, *arguments, env=env, stdin=device
    )
    os.close(device)
    clawbus.processes.append(process)
    terminal = Terminal(keyboard, process)
    try:
        yield terminal
    finally:
        print(terminal.screen)
        asyncio.get_running_loop().remove_reader(keyboard)
        os.close(keyboard)
