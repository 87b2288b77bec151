"""Which symlinks a command needs, and their removal once no command does.

A link that stayed would leave a ~/Documents of the agent's own, into which a file meant for the owner would vanish.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from clawbus_common.home.command_folder import CommandFolder
from clawbus_common.home.files import DIRECTORY, Folders
from clawbus_common.home.paths import Home
from clawbus_common.home.workbench import WORKBENCHES, WorkbenchFolder

# Programs look for code or settings in these, though their names have no dot.
_NOT_WORK = ("bin", "go", "Library", "node_modules", "snap", "perl5", "R", "texmf")


def to_granted(home: Path, allowed: list[Path]) -> dict[Path, Path]:
    """Returns the links by which ~/project means the owner's ~/project."""
    users_home = Path.home().resolve()
    return {
        home / folder.relative_to(users_home): folder
        for folder in allowed
        if users_home in folder.parents and set(allowed).isdisjoint(folder.parents) and folder.exists()
    }


def to_mounts(folders: Folders, allowed: list[Path]) -> dict[Path, Path]:
    """Returns the links by which projects/<name> means what it does to file tools. They replace no one's files."""
    links = {
        folders.workspace / mount.name: mount.folder for mount in folders.mounts if mount.folder in allowed
    }
    return {
        link: folder
        for link, folder in links.items()
        if ".." not in link.parts and link != folder and (link.is_symlink() or not any(link.glob("*")))
    }


def to_work(lasting: Path, new: Path, granted: dict[Path, Path]) -> dict[Path, Path]:
    """Returns the links by which a new HOME has the lasting one's work, and none of its settings."""
    taken = {link.relative_to(new).parts[0] for link in granted}
    return {
        new / entry.name: entry for entry in lasting.glob("[!.]*") if entry.name not in (*_NOT_WORK, *taken)
    }


def record(bench: WorkbenchFolder, command: CommandFolder, links: list[Path]) -> None:
    """Notes the links that a command is about to make."""
    if links:
        with _record_of(bench) as made:
            made[str(command.folder)] = list(map(str, links))


def remove_unused(home: Home) -> None:
    """Removes the links of commands that have ended, in every workbench."""
    for folder in (home.root.resolve() / WORKBENCHES).glob("*"):
        if (bench := WorkbenchFolder(folder)).links_file.exists():
            with _record_of(bench) as made:
                ended = [name for name in made if not CommandFolder(Path(name)).has_processes]
                unused = {link for name in ended for link in made.pop(name)}
                for link in unused.difference(*made.values()):
                    with suppress(OSError):
                        _remove(Path(link), bench.home)


@contextmanager
def _record_of(bench: WorkbenchFolder) -> Iterator[dict[str, list[str]]]:
    """Gives each command's links under a lock, and saves them afterwards."""
    lock = os.open(bench.folder, DIRECTORY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        made: dict[str, list[str]] = {}
        with suppress(FileNotFoundError, ValueError):
            made = json.loads(bench.links_file.read_text())
        yield made
        if made:
            bench.links_file.write_text(json.dumps(made))
        else:
            bench.links_file.unlink(missing_ok=True)
    finally:
        os.close(lock)


def _remove(link: Path, home: Path) -> None:
    """Removes a link and, in HOME, the folders that held only it. No symlink on the way is followed."""
    with ExitStack() as opened:
        folders = [os.open("/", DIRECTORY)]
        opened.callback(os.close, folders[0])
        for part in link.parts[1:-1]:
            folders.append(os.open(part, getattr(os, "O_PATH", 0) | DIRECTORY, dir_fd=folders[-1]))
            opened.callback(os.close, folders[-1])
        os.readlink(link.name, dir_fd=folders[-1])
        os.unlink(link.name, dir_fd=folders.pop())
        for parent in link.parents:
            if home in parent.parents:
                os.rmdir(parent.name, dir_fd=folders.pop())
