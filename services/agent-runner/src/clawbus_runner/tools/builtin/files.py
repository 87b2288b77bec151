"""`read`, `write` and `edit`."""

import asyncio
import io
from itertools import islice
from typing import Annotated, BinaryIO

from pydantic import AliasChoices, Field
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema

from clawbus_common.access.audiences import summarised_session
from clawbus_common.home.files import FileMissing, FileRefused
from clawbus_common.runtime import images
from clawbus_runner.core import tokens
from clawbus_runner.tools.builtin import note_protection
from clawbus_runner.tools.builtin.folder_permission import folder_permission
from clawbus_runner.tools.editing.replacements import Replacement, replaced
from clawbus_runner.tools.tool import Arguments, Output, Tool, ToolContext, ToolError
from clawbus_runner.workspace.record import WorkspaceRecord

MOST_LINES = 2000
LONGEST_LINE = 10_000
LARGEST_EDITED_FILE = 10 * 1024 * 1024

FilePath = Annotated[str, Field(min_length=1, validation_alias=AliasChoices("path", "file_path"))]
OLD_TEXT = AliasChoices("oldText", "old_string")
NEW_TEXT = AliasChoices("newText", "new_string")
REPLACE_ALL = AliasChoices("replaceAll", "replace_all")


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
    await asyncio.to_thread(refuse_if_vanished, path, context)

    def change(file: BinaryIO | None) -> bytes:
        nonlocal remark
        if file and (arguments.append or arguments.mode.lower().startswith("a")):
            return note_protection.appended(whole(file, path), data)
        if not (file and note_protection.applies(path, context)):
            return data
        kept, remark = note_protection.protected(whole(file, path), data, path, context)
        return kept

    try:
        await asyncio.to_thread(context.folders.update, path, change)
    except FileMissing:
        raise ToolError(f"Nothing was saved: the folder that would hold {path} has gone missing.") from None
    return f"Wrote {len(data)} bytes to {path}.{remark}"


def refuse_if_vanished(path: str, context: ToolContext) -> None:
    """Refuses to write into a workspace that has vanished.

    A file in the place of a disk that is not mounted would hide the loss, and be hidden once the disk is back.
    """
    record = WorkspaceRecord(context.config.current, context.config.home, context.agent)
    if context.folders.locate(path, writing=True)[1].is_relative_to(record.path) and record.has_vanished:
        raise ToolError("Nothing was saved: the workspace has gone missing. The owner has been told.")


class Edit(Arguments):
    old_text: str = Field(min_length=1, validation_alias=OLD_TEXT)
    new_text: str = Field(validation_alias=NEW_TEXT)
    replace_all: SkipJsonSchema[bool] = Field(default=False, validation_alias=REPLACE_ALL)


# Written out in place, since some providers refuse a schema with references.
EDITS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"oldText": {"type": "string"}, "newText": {"type": "string"}},
        "required": ["oldText", "newText"],
    },
}


class EditArguments(Arguments):
    path: FilePath
    old_text: str | None = Field(default=None, validation_alias=OLD_TEXT)
    new_text: str | None = Field(default=None, validation_alias=NEW_TEXT)
    edits: Annotated[tuple[Edit, ...], WithJsonSchema(EDITS)] = ()
    replace_all: SkipJsonSchema[bool] = Field(default=False, validation_alias=REPLACE_ALL)


def _replacements(arguments: EditArguments) -> list[Replacement]:
    everywhere = arguments.replace_all
    replacements = [
        Replacement(f"edits[{index}].oldText", each.old_text, each.new_text, everywhere or each.replace_all)
        for index, each in enumerate(arguments.edits)
    ]
    old, new = arguments.old_text, arguments.new_text
    if (old and new is None) or (not old and (new or not replacements)):
        raise ToolError("Give oldText, which may not be empty, and newText, or a list of them in edits.")
    # Some models fill in both forms with the same change.
    if old and new is not None and (old, new) not in ((each.old, each.new) for each in replacements):
        replacements.append(Replacement("oldText", old, new, everywhere))
    return replacements


async def edit(arguments: EditArguments, context: ToolContext) -> str:
    path, replacements = arguments.path, _replacements(arguments)
    only_added = [
        each
        for each in replacements
        if note_protection.is_flushing(context) and each.old.strip() not in each.new
    ]

    def change(file: BinaryIO | None) -> bytes:
        if file is None:
            raise ToolError(f"{path} does not exist. Use write to create it.")
        data = replaced(whole(file, path), [each for each in replacements if each not in only_added], path)
        for each in only_added:
            data = note_protection.added_in_flush(data, each.new.encode(), path)
        return data

    await asyncio.to_thread(context.folders.update, path, change)
    return f"Edited {path}.{note_protection.ONLY_ADDED if only_added else ''}"


def whole(file: BinaryIO, path: str) -> bytes:
    """Reads a file that is to be changed, within the limit on size."""
    data = file.read(LARGEST_EDITED_FILE + 1)
    if len(data) > LARGEST_EDITED_FILE:
        raise ToolError(f"{path} is larger than 10 MiB, the limit for changing a file in place.")
    return data


READ = Tool(
    "read",
    "Read a text file or a picture, or list a folder.",
    ReadArguments,
    read,
    side_effects=False,
    permission=lambda arguments, context: folder_permission("read", [arguments.path], context, writing=False),
)
WRITE = Tool(
    "write",
    "Create, overwrite or append to a file.",
    WriteArguments,
    write,
    side_effects=True,
    permission=lambda arguments, context: folder_permission("write", [arguments.path], context, writing=True),
)
EDIT = Tool(
    "edit",
    "Replace text that occurs once in a file. For several changes, give edits: all are made, or none.",
    EditArguments,
    edit,
    side_effects=True,
    permission=lambda arguments, context: folder_permission("edit", [arguments.path], context, writing=True),
)
