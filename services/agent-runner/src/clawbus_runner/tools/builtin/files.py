"""`read`, `write` and `edit`."""

import asyncio
import io
from itertools import islice
from typing import Annotated, BinaryIO

from pydantic import AliasChoices, Field
from pydantic.json_schema import SkipJsonSchema

from clawbus_common.access.audiences import NOTE_SUFFIXES, summarised_session
from clawbus_common.home.files import FileMissing, FileRefused
from clawbus_common.runtime import images
from clawbus_runner.core import tokens
from clawbus_runner.tools.builtin import note_protection
from clawbus_runner.tools.tool import Arguments, Output, Tool, ToolContext, ToolError
from clawbus_runner.workspace.record import WorkspaceRecord

MOST_LINES = 2000
LONGEST_LINE = 10_000
LARGEST_EDITED_FILE = 10 * 1024 * 1024
ONLY_ADDED = " In this step nothing is replaced, so the new text was added at the end."
UNREAD_KEPT = (
    " It held notes that you have not read, so they were kept and yours were added at the end. "
    "To replace them, read the file first."
)

FilePath = Annotated[str, Field(min_length=1, validation_alias=AliasChoices("path", "file_path"))]
OLD_TEXT = AliasChoices("oldText", "old_string")
NEW_TEXT = AliasChoices("newText", "new_string")


class ReadArguments(Arguments):
    path: FilePath
    offset: int | None = Field(default=None, description="First line, from 1")
    limit: int | None = Field(default=None, description="Number of lines")


async def read(arguments: ReadArguments, context: ToolContext) -> str | Output:
    def page() -> str | Output:
        with context.folders.open(arguments.path) as file:
            if arguments.path.lower().endswith(images.SUFFIXES):
                return Output(
                    f"The picture {arguments.path}.",
                    (images.for_model(file.read(images.LARGEST_FILE + 1))[0],),
                )
            text = _page(file, arguments, context.most_tokens - 50)
        source = summarised_session(context.folders.locate(arguments.path, writing=False)[1].as_posix())
        return Output(text, borrowed=(source,)) if source else text

    try:
        return await asyncio.to_thread(page)
    except FileRefused as refusal:
        # A folder cannot be opened, and the refusal lists it.
        if context.folders.locate(arguments.path, writing=False)[1].is_dir():
            return str(refusal)
        raise


def _page(file: BinaryIO, arguments: ReadArguments, most_tokens: int) -> str:
    if b"\0" in file.read(8192):
        raise ToolError(f"{arguments.path} is not UTF-8 text.")
    file.seek(0)
    first, most = max(arguments.offset or 1, 1), min(max(arguments.limit or MOST_LINES, 1), MOST_LINES)
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
    lines: list[str] = []
    size = 0
    # A very long line counts as several, so that paging reaches all of it in bounded memory.
    for line in islice(iter(lambda: text.readline(LONGEST_LINE), ""), first - 1, None):
        size += tokens.count(line)
        if len(lines) == most or (lines and size > most_tokens):
            return "".join(lines) + f"\n[More follows. Read on with offset={first + len(lines)}.]"
        lines.append(line)
    if not lines and first > 1:
        raise ToolError(f"{arguments.path} has fewer than {first} lines.")
    return "".join(lines) or "(empty file)"


class WriteArguments(Arguments):
    path: FilePath
    content: str
    append: bool = False
    # Models send it, and to ignore it would overwrite what was to be added to.
    mode: SkipJsonSchema[str] = "w"


async def write(arguments: WriteArguments, context: ToolContext) -> str:
    path, data, remark = arguments.path, arguments.content.encode(), ""
    await asyncio.to_thread(_refuse_if_vanished, path, context)

    def change(file: BinaryIO | None) -> bytes:
        nonlocal remark
        if file and (arguments.append or arguments.mode.lower().startswith("a")):
            return _appended(_whole(file, path), data)
        note, is_flushing = note_protection.note_name(path, context), note_protection.is_flushing(context)
        if not (file and (note or is_flushing)):
            return data
        earlier = _whole(file, path)
        if not (lost := note_protection.lost_lines(earlier, arguments.content)):
            return data
        if is_flushing:
            remark = ONLY_ADDED
            return _added_in_flush(earlier, data, path)
        if note and not note_protection.has_seen(lost, note, context):
            remark = UNREAD_KEPT
            return _appended(earlier, data)
        remark = f" {len(lost)} of its earlier lines are gone. If you meant only to add, put them back."
        return data

    try:
        await asyncio.to_thread(context.folders.update, path, change)
    except FileMissing:
        raise ToolError(f"Nothing was saved: the folder that would hold {path} has gone missing.") from None
    return f"Wrote {len(data)} bytes to {path}.{remark}"


def _refuse_if_vanished(path: str, context: ToolContext) -> None:
    """Refuses to write into a workspace that has vanished.

    A file in the place of a disk that is not mounted would hide the loss, and be hidden once the disk is back.
    """
    record = WorkspaceRecord(context.config.current, context.config.home, context.agent)
    if context.folders.locate(path, writing=True)[1].is_relative_to(record.path) and record.has_vanished:
        raise ToolError("Nothing was saved: the workspace has gone missing. The owner has been told.")


def _appended(earlier: bytes, data: bytes) -> bytes:
    return earlier + (b"\n" if data and earlier and not earlier.endswith(b"\n") else b"") + data


def _added_in_flush(earlier: bytes, data: bytes, path: str) -> bytes:
    if not path.lower().endswith((*NOTE_SUFFIXES, ".txt")):
        raise ToolError(f"In this step you can only add to notes, so {path} was not changed.")
    return _appended(earlier, data)


class Replacement(Arguments):
    old_text: str = Field(min_length=1, validation_alias=OLD_TEXT)
    new_text: str = Field(validation_alias=NEW_TEXT)


class EditArguments(Arguments):
    path: FilePath
    old_text: str | None = Field(
        default=None, validation_alias=OLD_TEXT, description="Must occur exactly once"
    )
    new_text: str | None = Field(default=None, validation_alias=NEW_TEXT)
    edits: SkipJsonSchema[tuple[Replacement, ...]] = ()


async def edit(arguments: EditArguments, context: ToolContext) -> str:
    replacements = [(each.old_text, each.new_text) for each in arguments.edits]
    if arguments.old_text and arguments.new_text is not None:
        replacements.append((arguments.old_text, arguments.new_text))
    if not replacements:
        raise ToolError("Give oldText, which may not be empty, and newText.")
    remark = ""

    def change(file: BinaryIO | None) -> bytes:
        nonlocal remark
        if file is None:
            raise ToolError(f"{arguments.path} does not exist. Use write to create it.")
        data = _whole(file, arguments.path)
        for old, new in replacements:
            if note_protection.is_flushing(context) and old.strip() not in new:
                data, remark = _added_in_flush(data, new.encode(), arguments.path), ONLY_ADDED
            else:
                data = _replace_once(data, old.encode(), new.encode(), arguments.path)
        return data

    await asyncio.to_thread(context.folders.update, arguments.path, change)
    return f"Edited {arguments.path}.{remark}"


def _whole(file: BinaryIO, path: str) -> bytes:
    data = file.read(LARGEST_EDITED_FILE + 1)
    if len(data) > LARGEST_EDITED_FILE:
        raise ToolError(f"{path} is larger than 10 MiB, the limit for changing a file in place.")
    return data


def _replace_once(data: bytes, old: bytes, new: bytes, path: str) -> bytes:
    """Replaces text that occurs exactly once. It works on bytes, so that the rest stays as it was."""
    # `read` shows every line ending as \n, so that is what the model quotes from a Windows file.
    windows_old, windows_new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    if b"\r\n" in data and windows_old in data:
        old, new = windows_old, windows_new
    if (count := data.count(old)) == 0:
        raise ToolError(f"oldText was not found in {path}. Read the file and quote it exactly.")
    if count > 1:
        raise ToolError(f"oldText occurs {count} times in {path}. Quote more, so that it occurs once.")
    return data.replace(old, new)


READ = Tool(
    "read", "Read a text file or a picture, or list a folder.", ReadArguments, read, side_effects=False
)
WRITE = Tool("write", "Create, overwrite or append to a file.", WriteArguments, write, side_effects=True)
EDIT = Tool("edit", "Replace exact text in a file.", EditArguments, edit, side_effects=True)
