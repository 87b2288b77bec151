"""`apply_patch`: adds, changes, moves and deletes several files, all or none."""

import asyncio
import os
import re
import stat
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from pydantic import AliasChoices, Field

from clawbus_common.home.files import FileMissing
from clawbus_runner.tools.builtin import files, note_protection
from clawbus_runner.tools.builtin.folder_permission import folder_permission
from clawbus_runner.tools.editing import patch_format
from clawbus_runner.tools.editing.hunks import patched
from clawbus_runner.tools.editing.patch_format import ADD, DELETE, Operation
from clawbus_runner.tools.tool import Arguments, Tool, ToolContext, ToolError

TRAINED_ON_IT = re.compile(r"gpt-(4\.1|[5-9]|oss)|codex", re.IGNORECASE)
TRIES = 5


class PatchArguments(Arguments):
    input: str = Field(validation_alias=AliasChoices("input", "patch", "patchText", "diff", "content"))

    @property
    def paths(self) -> list[str]:
        """The files that it names. Raises `ToolError` for a patch that cannot be read."""
        operations = patch_format.parse(self.input)
        return [path for each in operations for path in (each.path, each.move_to) if path]


class ChangedMeanwhile(ToolError):
    """Somebody else wrote a file between the patch's reading and writing it."""


@dataclass
class Change:
    """One file's content before and after the patch. None is no file."""

    path: str
    before: bytes | None
    after: bytes | None
    mode: int | None
    quoted: list[str] = field(default_factory=list)
    """The lines that the patch takes out by name, and so has seen."""


class Plan:
    """What a patch would make of its files, worked out before any is written."""

    def __init__(self, context: ToolContext) -> None:
        self._context = context
        self._changes: dict[Path, Change] = {}

    def add(self, operation: Operation) -> str:
        """Takes in one operation, and returns the line that reports it."""
        change, path = self._change(operation.path), operation.path
        if operation.kind == ADD:
            # Models add the day's note whether or not it is there, and `protect_notes` loses nothing of it.
            if change.after and not note_protection.note_name(path, self._context):
                raise ToolError(
                    f"Nothing was changed: {path} exists. Update it, or delete it earlier in the patch."
                )
            change.after = "".join(
                f"{line}\n" for hunk in operation.hunks for line in hunk.marked("+")
            ).encode()
            return f"A {path}"
        if change.after is None:
            raise ToolError(f"Nothing was changed: {path} does not exist.")
        if operation.kind == DELETE:
            self._remove(change, path)
            return f"D {path}"
        if operation.hunks:
            change.after = patched(change.after, operation.hunks, path)
            change.quoted += [line for hunk in operation.hunks for line in hunk.marked("-")]
        if not operation.move_to or (target := self._change(operation.move_to)) is change:
            return f"M {path}"
        if target.after is not None:
            raise ToolError(f"Nothing was changed: {target.path} exists. Delete it earlier in the patch.")
        target.after, target.mode = change.after, change.mode
        self._remove(change, path)
        return f"M {target.path} (moved from {path})"

    def protect_notes(self) -> list[str]:
        """Keeps the notes that the patch would lose unseen, and returns what the model is to be told."""
        remarks = []
        for change in self._changes.values():
            if not change.before:
                continue
            kept, remark = note_protection.protected(
                change.before, change.after or b"", change.path, self._context, quoted=change.quoted
            )
            if change.after is not None:
                change.after = kept
                remarks += [f"{change.path}:{remark}"] if remark else []
            elif note_protection.is_flushing(self._context):
                raise ToolError(f"In this step you can only add to notes, so {change.path} was not removed.")
            elif kept:
                raise ToolError(f"Nothing was changed: {change.path} holds notes that you have not read.")
        return remarks

    def carry_out(self) -> None:
        """Writes the files, and puts them back if one fails. Deletions are last, so a crash loses no moved file."""
        with ExitStack() as undo:
            for change in sorted(self._changes.values(), key=lambda change: change.after is None):
                if change.before != change.after:
                    self._swap(change, change.before, change.after)
                    undo.callback(self._swap, change, change.after, change.before)
            undo.pop_all()

    def _swap(self, change: Change, old: bytes | None, new: bytes | None) -> None:
        def swap(file: BinaryIO | None) -> bytes | None:
            if (files.whole(file, change.path) if file else None) != old:
                raise ChangedMeanwhile(
                    f"Something else keeps changing {change.path}. Read it, and try again."
                )
            return new

        self._context.folders.update(change.path, swap, change.mode)

    def _change(self, path: str) -> Change:
        folders = self._context.folders
        real = folders.locate(path, writing=True)[1]
        if real not in self._changes:
            files.refuse_if_vanished(path, self._context)
            try:
                with folders.open(path) as file:
                    data, mode = files.whole(file, path), stat.S_IMODE(os.fstat(file.fileno()).st_mode)
                self._changes[real] = Change(path, data, data, mode)
            except FileMissing:
                self._changes[real] = Change(path, None, None, None)
        return self._changes[real]

    def _remove(self, change: Change, path: str) -> None:
        # It would be the link's target that went.
        if self._context.folders.meaning(path).is_symlink():
            raise ToolError(f"Nothing was changed: {path} is a symlink, which a patch cannot move or delete.")
        change.after = None


async def apply_patch(arguments: PatchArguments, context: ToolContext) -> str:
    def apply(tries: int) -> str:
        plan = Plan(context)
        lines = [plan.add(operation) for operation in patch_format.parse(arguments.input)]
        remarks = plan.protect_notes()
        try:
            plan.carry_out()
        except ChangedMeanwhile:
            if tries == 1:
                raise
            return apply(tries - 1)
        return "\n".join(["Success. Updated the following files:", *lines, *remarks])

    return await asyncio.to_thread(apply, TRIES)


APPLY_PATCH = Tool(
    "apply_patch",
    "Add, update, move or delete files with a patch from *** Begin Patch to *** End Patch.",
    PatchArguments,
    apply_patch,
    side_effects=True,
    permission=lambda arguments, context: folder_permission("patch", arguments.paths, context, writing=True),
    # Others do better with `edit`, and would pay for the schema on every turn.
    offered=lambda _, model: bool(TRAINED_ON_IT.search(model)),
)
