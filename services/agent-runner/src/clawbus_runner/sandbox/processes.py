"""A session's commands, as any runner sees them."""

import asyncio
import fcntl
import json
import os
import secrets
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path

from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.home.command_folder import CommandFolder, commands_folder
from clawbus_common.home.paths import Home
from clawbus_runner.sandbox.plan import Plan, python_running

MOST_IN_SESSION = 8
MOST_IN_ALL = 32
KEPT_IN_SESSION = 20
KEPT_SECONDS = 24 * 3600
STOP_SECONDS = 1.5


def session_folder(home: Home, session_key: str) -> Path:
    return commands_folder(home.run, subjects.session(session_key))


def commands_of(home: Home, session_key: str) -> list[CommandFolder]:
    """Oldest first."""
    return _jobs(session_folder(home, session_key), "*")


def _jobs(folder: Path, pattern: str) -> list[CommandFolder]:
    return [CommandFolder(path) for path in sorted(folder.glob(pattern), key=_started)]


def _started(folder: Path) -> float:
    try:
        return CommandFolder(folder).lock_file.stat().st_mtime
    except FileNotFoundError:
        return 0


async def stop_all(home: Home, session_key: str) -> int:
    """Ends the session's commands, whichever runner started them, and says how many there were."""
    running = [job for job in commands_of(home, session_key) if job.running]
    await stop(*running)
    return len(running)


async def stop(*jobs: CommandFolder) -> None:
    for job in jobs:
        with suppress(FileNotFoundError):
            job.stop_file.touch()
    await wait_until(lambda: not any(job.running for job in jobs), STOP_SECONDS)


async def wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.05)


def discard(job: CommandFolder) -> None:
    job.remove_scratch()
    shutil.rmtree(job.folder, ignore_errors=True)


@contextmanager
def new_job(
    home: Home, session_key: str, command: str, *, background: bool
) -> Iterator[tuple[CommandFolder, int]]:
    """A job that counts as running, and the locked descriptor that its keeper must inherit."""
    session = session_folder(home, session_key)
    session.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    job = CommandFolder(session / secrets.token_hex(4))
    with _locked(session.parent, os.O_RDONLY):
        if background:
            _make_room(session)
        job.output.mkdir(parents=True)
        job.command_file.write_text(command, encoding="utf-8")
        if background:
            job.background_file.touch()
        lock = os.open(job.lock_file, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        yield job, lock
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
    running = [job for job in _jobs(session.parent, "*/*") if job.background_file.exists() and job.running]
    if sum(job.folder.parent == session for job in running) >= MOST_IN_SESSION:
        raise ClawbusError(f"This session has {MOST_IN_SESSION} background commands. Kill one with process.")
    if len(running) >= MOST_IN_ALL:
        raise ClawbusError(f"{MOST_IN_ALL} background commands are running in all. Wait for one to end.")


def sweep(home: Home, session_key: str) -> None:
    """Removes the output of commands that ended long ago."""
    session = session_folder(home, session_key)
    if not session.parent.exists():
        return
    with _locked(session.parent, os.O_RDONLY):
        old = [job for job in _jobs(session.parent, "*/*") if _changed(job) < time.time() - KEPT_SECONDS]
        for job in old + _jobs(session, "*")[:-KEPT_IN_SESSION]:
            if not job.running:
                discard(job)
        for folder in session.parent.iterdir():
            with suppress(OSError):
                folder.rmdir()


def _changed(job: CommandFolder) -> float:
    try:
        return job.folder.stat().st_mtime
    except FileNotFoundError:
        return 0


class Leash:
    """Starts a keeper, which ends its command when this pipe closes, however the runner dies."""

    def __init__(self, plan: Plan, lock: int) -> None:
        # Not asyncio's subprocess, which kills what is still running when the loop closes.
        keeper = subprocess.Popen(
            python_running("clawbus_runner.sandbox.monitor"),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=lock,
            env={"LC_ALL": "C.UTF-8"},
            cwd="/",
            start_new_session=True,
        )
        assert keeper.stdin
        self._pipe = keeper.stdin
        self._ended: Future[int] = Future()
        self._ended.set_running_or_notify_cancel()
        threading.Thread(target=lambda: self._ended.set_result(keeper.wait()), daemon=True).start()
        order = json.dumps(plan)
        self._send(f"{len(order):10}{order}")

    async def wait(self, seconds: float | None) -> bool:
        """Whether the command has ended in that time."""
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(self._ended), seconds)
        return self._ended.done()

    def release(self) -> None:
        """Lets the command outlive this call and this runner."""
        self._send("release")

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._pipe.close()

    def _send(self, text: str) -> None:
        with suppress(BrokenPipeError):
            self._pipe.write(text.encode())
            self._pipe.flush()
