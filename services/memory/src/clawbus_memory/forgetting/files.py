"""Finds and deletes what a session left in the home, outside the log. These calls block."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from clawbus_common.access.attachments import inbox_of
from clawbus_common.access.audiences import NOTE_SUFFIXES, SUMMARIES, folders_for, summarised_session
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.home.command_folder import commands_folder, commands_in
from clawbus_common.home.files import FileOutside, FileRefused, Folders
from clawbus_common.home.paths import Home
from clawbus_memory.forgetting.inventory import FolderOwner, SessionInventory

STOP_SECONDS = 5


def markdown_written(config: LiveConfig, session: SessionInventory) -> Iterator[Path]:
    """Yields the notes that the session wrote and that still exist. They are listed, not deleted."""
    for owner, path in session.written:
        folders = _folders(config, owner)
        try:
            real = folders.locate(path, writing=False)[1]
        except FileOutside as outside:
            real = outside.real  # In a folder that the owner had granted.
        except FileRefused:
            continue
        with suppress(OSError, ValueError):
            if real.suffix.lower() in NOTE_SUFFIXES and real.is_file():
                yield real


def delete_summaries(config: LiveConfig, subject: str, session: SessionInventory) -> None:
    """Deletes the summaries that were written when the session's conversations ended."""
    for owner in session.folder_owners:
        with suppress(FileRefused):
            _, folder = _folders(config, owner).locate(SUMMARIES, writing=True)
            for file in folder.glob("*.md"):
                if summarised_session(f"{SUMMARIES}/{file.name}") == subject:
                    file.unlink(missing_ok=True)


def delete_inbox(config: LiveConfig, subject: str, session: SessionInventory) -> None:
    """Deletes the files that came with the session's messages."""
    for owner in session.folder_owners:
        folder = _folders(config, owner).workspace / inbox_of(subject)
        # A planted symlink must not lead the deletion elsewhere.
        if folder.is_dir() and folder.resolve() == folder:
            shutil.rmtree(folder)


def delete_commands(home: Home, subject: str) -> None:
    """Ends the session's commands, and removes their command lines, output and temporary files."""
    jobs = commands_in(folder := commands_folder(home.run, subject))
    for job in jobs:
        with suppress(FileNotFoundError):
            job.stop_file.touch()
    deadline = time.monotonic() + STOP_SECONDS
    while any(job.running for job in jobs) and time.monotonic() < deadline:
        time.sleep(0.05)
    for job in jobs:
        job.remove_scratch()
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


def _folders(config: LiveConfig, owner: FolderOwner) -> Folders:
    # An agent that has left the config still has its files.
    agent = config.current.agents.find(owner.agent_id) or Agent(id=owner.agent_id)
    return folders_for(config.current, config.home, agent, owner.audience)
