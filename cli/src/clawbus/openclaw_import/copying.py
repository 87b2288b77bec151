"""Copies workspaces and skills. A file that was changed or deleted in the home stays so."""

import filecmp
import hashlib
import itertools
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from clawbus.openclaw_import.import_record import ImportRecord
from clawbus.openclaw_import.layout import FolderMove, target_of
from clawbus.openclaw_import.source import OpenClawHome
from clawbus_common.access.audiences import SHARED
from clawbus_common.config.schema import Config
from clawbus_common.home.files import Folders
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.public import LARGEST_PROMPT_FILE, PROMPT_FILES, read_file

SYSTEM_PROMPT = "SYSTEM_PROMPT.md"
OLD_COPIES = "shared-before-import"
BESIDE = ".from-openclaw"


@dataclass(frozen=True)
class PlannedFile:
    """One file or link to copy."""

    file: Path
    target: Path
    top: Path
    """The folder that the target may not leave."""
    content: bytes | None = None
    """Set where it differs from the file's."""
    link: str | None = None

    def digest(self) -> str:
        if self.content is not None:
            return hashlib.sha256(self.content).hexdigest()
        return f"link {self.link}" if self.link else _digest(self.file)


class Copier:
    """Copies the planned folders into the home, and notes each file in the import record."""

    def __init__(
        self,
        source: OpenClawHome,
        home: Home,
        config: Config,
        moves: list[FolderMove],
        import_record: ImportRecord,
    ) -> None:
        self._source = source
        self._report = source.report
        self._home = home
        self._writer = config.shared_writer.id
        self._shared = config.workspace(home, config.shared_writer)
        self._moves = moves
        self._import_record = import_record
        self._whole = {move.folder for move in moves if not move.only} | {source.root, home.root}

    def copy(self, on_progress: Callable[[int, int], None]) -> None:
        """Copies every new or changed file. A dry run only reports them."""
        items = self._plan()
        for done, item in enumerate(items, 1):
            try:
                self._copy_file(item)
            except OSError as error:
                self._report.problems.append(
                    tr("Cannot copy {file}: {cause}.", file=item.file, cause=error.strerror)
                )
            on_progress(done, len(items))
        if not self._report.dry_run:
            self._end_interviews(items)

    def _plan(self) -> list[PlannedFile]:
        items: dict[Path, PlannedFile] = {}
        for move in self._moves:
            tops = [path for pattern in move.only for path in sorted(move.folder.glob(pattern))]
            for file in (file for top in (tops if move.only else [move.folder]) for file in self._walk(top)):
                if item := self._item(move, file):
                    self._add(items, item)
        for item in list(items.values()):
            if item.target == item.top / SYSTEM_PROMPT and (prompt := self._text(item)):
                self._add(items, PlannedFile(item.file, item.top / "AGENTS.md", item.top, prompt.encode()))
                self._report.converted.append(
                    tr(
                        "{file} is now the end of {path}, which the prompt holds.",
                        file=item.file,
                        path=item.top / "AGENTS.md",
                    )
                )
        return list(items.values())

    def _add(self, items: dict[Path, PlannedFile], item: PlannedFile) -> None:
        """Adds a file to the plan.

        Two notes with one target are joined, since the prompt and search would miss one under another name.
        """
        first = items.setdefault(place := _place(item.target), item)
        if first == item or (not (first.content or item.content) and _is_same(first.file, item.file)):
            return
        if (
            _is_note(item)
            and (own := self._text(first)) is not None
            and (more := self._text(item)) is not None
        ):
            joined = f"{own.rstrip()}\n\n{more}".lstrip()
            items[place] = replace(first, content=joined.encode(), link=None)
            if item.file.name != SYSTEM_PROMPT:
                self._report.converted.append(
                    tr("{file} is now the end of {target}.", file=item.file, target=first.target)
                )
            return
        names = (f"{item.target.name}{BESIDE}{f'-{n}' if n > 1 else ''}" for n in itertools.count(1))
        target = next(each for each in map(item.target.with_name, names) if _place(each) not in items)
        items[_place(target)] = replace(item, target=target)
        self._report.problems.append(
            tr("Two files would be {target}. One is {name}.", target=item.target, name=target.name)
        )

    def _text(self, item: PlannedFile) -> str | None:
        return self._source.text(item.file) if item.content is None else item.content.decode()

    def _walk(self, path: Path) -> Iterator[Path]:
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir():
            try:
                children = sorted(path.iterdir())
            except OSError as error:
                self._report.problems.append(
                    tr("Cannot read {path}: {cause}.", path=path, cause=error.strerror)
                )
                return
            for child in children:
                if child not in self._whole:
                    yield from self._walk(child)

    def _item(self, move: FolderMove, file: Path) -> PlannedFile | None:
        name = file.relative_to(move.folder)
        if move.agent_id and move.target != self._shared and name.is_relative_to(SHARED):
            originals = [each.folder / name for each in self._moves if each.agent_id == self._writer]
            if any(_is_same(original, file) for original in originals):
                self._report.converted.append(
                    tr(
                        "{agent_id} reads the one {shared}/, in the place of its copy.",
                        agent_id=move.agent_id,
                        shared=SHARED,
                    )
                )
                return None
            name = OLD_COPIES / name.relative_to(SHARED)
            self._report.problems.append(
                tr(
                    "{file} differs from the shared memory of {writer}. It is kept as {path}.",
                    file=file,
                    writer=self._writer,
                    path=move.target / name,
                )
            )
        target, link = move.target / name, None
        if file.is_symlink():
            real = Path(os.path.realpath(file))
            moved = target_of(real, self._moves)
            if real.is_file() and not (moved and moved.is_relative_to(move.target)) and real.suffix == ".md":
                # An agent's tools follow no link out of its folders, so a shared SOUL.md becomes a copy.
                return PlannedFile(real, target, move.target)
            link = os.path.relpath(moved, target.parent) if moved else str(real)
            if not moved and not {"node_modules", ".venv", "venv"} & set(name.parts):
                self._report.problems.append(
                    tr("{target} is a link to {real}, which was not copied.", target=target, real=real)
                )
        return PlannedFile(file, target, move.target, link=link)

    def _copy_file(self, item: PlannedFile) -> None:
        target, digest = item.target, item.digest()
        name = os.fsencode(os.path.relpath(target, self._home.root)).decode(errors="backslashreplace")
        before = self._import_record.files.get(name)
        if before == digest:
            return
        folder = target.parent.resolve()
        if folder.is_relative_to(self._source.root) or not folder.is_relative_to(item.top.resolve()):
            self._report.problems.append(
                tr(
                    "Did not copy {file}: {parent} leads to {folder}.",
                    file=item.file,
                    parent=target.parent,
                    folder=folder,
                )
            )
            return
        present = _digest(target) if os.path.lexists(target) else None
        if present is not None and present != digest and ".git" in target.parts:
            # Two histories cannot be merged file by file.
            return
        if present != digest:
            if present not in (None, before) and not _is_template(target):
                target = target.with_name(f"{target.name}{BESIDE}")
                self._report.problems.append(
                    tr(
                        "{target} differs, and was kept. OpenClaw's is {name}.",
                        target=item.target,
                        name=target.name,
                    )
                )
            self._check_text(item)
            if not self._report.dry_run:
                _write(item, target)
            self._report.files += 1
            self._report.skills += target.name.upper() == "SKILL.MD"
        self._import_record.files[name] = digest

    def _check_text(self, item: PlannedFile) -> None:
        if item.link or item.file.suffix != ".md" or item.file.stat().st_size > LARGEST_PROMPT_FILE:
            return
        try:
            text = item.file.read_text(encoding="utf-8")
        except UnicodeDecodeError:
            self._report.problems.append(
                tr("{target} is not UTF-8 text, so agents cannot read it. Save it so.", target=item.target)
            )
            return
        if item.target.name in (*PROMPT_FILES, "SKILL.md") and (
            ".openclaw/" in text or ".openclaw\\" in text
        ):
            self._report.problems.append(
                tr("{target} names paths in .openclaw, which agents cannot reach.", target=item.target)
            )

    def _end_interviews(self, items: list[PlannedFile]) -> None:
        """Deletes the untouched BOOTSTRAP.md of each imported workspace: an agent with a past needs no first-run
        interview.
        """
        for top in {
            item.top for item in items if item.target.parent == item.top and item.target.name in PROMPT_FILES
        }:
            if (file := top / "BOOTSTRAP.md").is_file() and _is_template(file):
                file.unlink()


def _place(target: Path) -> Path:
    """Returns a target as the disk compares it.

    A Mac's disk ignores case, so `memory.md` and `MEMORY.md` are one file there.
    """
    return Path(str(target).lower()) if sys.platform == "darwin" else target


def _is_note(item: PlannedFile) -> bool:
    name = item.target.relative_to(item.top)
    in_the_prompt = str(name).upper() in map(str.upper, (*PROMPT_FILES, SYSTEM_PROMPT))
    return in_the_prompt or (name.parts[0] == "memory" and name.suffix == ".md")


def _is_same(one: Path, other: Path) -> bool:
    if one.is_file() and other.is_file():
        return filecmp.cmp(one, other, shallow=False)
    return os.path.realpath(one) == os.path.realpath(other)


def _is_template(file: Path) -> bool:
    return file.name in PROMPT_FILES and read_file(Folders(file.parent.resolve()), file.name).is_template


def _digest(file: Path) -> str:
    if file.is_symlink():
        return f"link {file.readlink()}"
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _write(item: PlannedFile, target: Path) -> None:
    """Writes a file whole, or not at all."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(".importing")
    draft.unlink(missing_ok=True)
    if item.link:
        draft.symlink_to(item.link)
    else:
        status = item.file.stat()
        if item.content is None:
            shutil.copyfile(item.file, draft)
        else:
            draft.write_bytes(item.content)
        draft.chmod(status.st_mode & 0o777 | 0o600)
        os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
    draft.replace(target)
