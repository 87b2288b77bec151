"""A command's folder in the home. Runners share nothing else with it, not even process ids."""

import fcntl
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

COLUMNS, ROWS = 120, 40
"""The size of a command's terminal."""


class CommandFolder:
    """The files through which a runner and the monitor of one command talk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        self.command_file = folder / "command"
        self.lock_file = folder / "lock"
        """Locked until the command has its result. It is the monitor's stderr too."""
        self.background_file = folder / "background"
        self.terminal_file = folder / "terminal"
        """Exists if the command has a terminal. Its output is then stored with the control codes."""
        self.daemons_file = folder / "daemons"
        """Locked for as long as the command, or anything that it left running, lives."""
        self.task_file = folder / "task"
        """Exists if what the command leaves running must end with its task."""
        self.stop_file = folder / "stop"
        self.input_file = folder / "input"
        self.end_of_input_file = folder / "end-of-input"
        self.seen_file = folder / "seen"
        """How much of the output the agent has been shown."""
        self.output = folder / "output"
        self.scratch = folder / "scratch"
        """A symlink to the folder with the command's own HOME and TMPDIR, if it does not have the lasting ones."""
        self._result_file = folder / "result"

    @property
    def running(self) -> bool:
        """Whether the command has yet to end."""
        return _is_locked(self.lock_file)

    @property
    def has_processes(self) -> bool:
        """Whether the command is running, or a daemon that it started."""
        return self.running or _is_locked(self.daemons_file)

    def remove_scratch(self) -> None:
        """Deletes the command's own HOME and TMPDIR."""
        if self.scratch.is_symlink():
            real = self.scratch.resolve()
            # Some tools leave read-only folders, which only root could empty.
            for parent, folders, _ in os.walk(real):
                for folder in (Path(parent, name) for name in folders):
                    with suppress(OSError):
                        if not folder.is_symlink():
                            folder.chmod(0o700)
            shutil.rmtree(real, ignore_errors=True)

    def finish(self, code: int | None, note: str) -> None:
        self._result_file.write_text(json.dumps([code, note]))

    def result(self) -> tuple[int | None, str]:
        """Returns the exit code, unless the command was cut short, and what else there is to say."""
        try:
            code, note = json.loads(self._result_file.read_text())
        except (FileNotFoundError, ValueError):
            fault = self.lock_file.read_text(errors="replace").strip().rpartition("\n")[2]
            return None, f"The process that watched it died, and its outcome is unknown. {fault}".strip()
        return code, note


def _is_locked(path: Path) -> bool:
    try:
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def commands_folder(run: Path, session: str) -> Path:
    """Returns the folder that holds the commands of the session with this subject."""
    return run / "exec" / session.removeprefix("session.")[:16]


def commands_in(folder: Path) -> list[CommandFolder]:
    return [CommandFolder(path) for path in folder.glob("*")]
