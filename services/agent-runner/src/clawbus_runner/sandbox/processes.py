"""Starts, lists and stops a session's commands. Any runner can, since all that they share is a folder."""

import asyncio
import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.home.command_folder import CommandFolder, commands_folder
from clawbus_common.home.paths import Home
from clawbus_runner.sandbox import folder_links

MOST_IN_SESSION = 8
MOST_IN_ALL = 32
KEPT_IN_SESSION = 20
KEPT_SECONDS = 24 * 3600
STOP_SECONDS = 1.5


def session_folder(home: Home, session_key: str) -> Path:
    return commands_folder(home.run, subjects.session(session_key))


def commands_of(home: Home, session_key: str) -> list[CommandFolder]:
    """Returns a session's commands, oldest first."""
    return _commands(session_folder(home, session_key), "*")


def _commands(folder: Path, pattern: str) -> list[CommandFolder]:
    return [CommandFolder(path) for path in sorted(folder.glob(pattern), key=_started)]


def _started(folder: Path) -> float:
    try:
        return CommandFolder(folder).lock_file.stat().st_mtime
    except FileNotFoundError:
        return 0


async def stop_all(home: Home, session_key: str) -> int:
    """Ends the session's commands, whichever runner started them, and says how many there were."""
    running = [command for command in commands_of(home, session_key) if command.has_processes]
    await stop(*running)
    return len(running)


async def end_task_daemons(home: Home, session_key: str) -> None:
    """Ends what the session's finished commands left running with a task's grants, and removes their links."""
    granted = [command for command in commands_of(home, session_key) if command.task_file.exists()]
    for command in granted:
        with suppress(FileNotFoundError):
            command.task_file.unlink()
    await wait_until(lambda: all(each.running or not each.has_processes for each in granted), STOP_SECONDS)
    folder_links.remove_unused(home)


async def stop(*commands: CommandFolder) -> None:
    """Asks the monitors of these commands to end them, and waits briefly for that."""
    for command in commands:
        with suppress(FileNotFoundError):
            command.stop_file.touch()
    await wait_until(lambda: not any(command.has_processes for command in commands), STOP_SECONDS)


async def wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.05)


def discard(command: CommandFolder) -> None:
    """Deletes an ended command's folder and its temporary files."""
    command.remove_scratch()
    shutil.rmtree(command.folder, ignore_errors=True)


@contextmanager
def new_command(
    home: Home, session_key: str, command_line: str, *, background: bool
) -> Iterator[tuple[CommandFolder, int]]:
    """Makes a command's folder. Gives it with the locked descriptor that its monitor must inherit.

    The command counts as running for as long as that is open.
    """
    session = session_folder(home, session_key)
    session.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    command = CommandFolder(session / secrets.token_hex(4))
    with _locked(session.parent, os.O_RDONLY):
        if background:
            _make_room(session)
        command.output.mkdir(parents=True)
        command.command_file.write_text(command_line, encoding="utf-8")
        if background:
            command.background_file.touch()
        lock = os.open(command.lock_file, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        yield command, lock
    finally:
        os.close(lock)


@contextmanager
def _locked(path: Path, flags: int) -> Iterator[None]:
    descriptor = os.open(path, flags)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _make_room(session: Path) -> None:
    running = [
        command
        for command in _commands(session.parent, "*/*")
        if command.background_file.exists() and command.running
    ]
    if sum(command.folder.parent == session for command in running) >= MOST_IN_SESSION:
        raise ClawbusError(f"This session has {MOST_IN_SESSION} background commands. Kill one with process.")
    if len(running) >= MOST_IN_ALL:
        raise ClawbusError(f"{MOST_IN_ALL} background commands are running in all. Wait for one to end.")


def sweep(home: Home, session_key: str) -> None:
    """Removes the output of commands that ended long ago."""
    session = session_folder(home, session_key)
    if not session.parent.exists():
        return
    with _locked(session.parent, os.O_RDONLY):
        old = [
            command
            for command in _commands(session.parent, "*/*")
            if _changed(command) < time.time() - KEPT_SECONDS
        ]
        for command in old + _commands(session, "*")[:-KEPT_IN_SESSION]:
            if not command.has_processes:
                discard(command)
        for folder in session.parent.iterdir():
            with suppress(OSError):
                folder.rmdir()


def _changed(command: CommandFolder) -> float:
    try:
        return command.folder.stat().st_mtime
    except FileNotFoundError:
        return 0
