"""Reads the patch format of Codex and OpenClaw."""

import re
from dataclasses import dataclass, field

from clawbus_common.events.file_calls import PATCH_HEADER
from clawbus_runner.tools.editing.text_file import lines_of
from clawbus_runner.tools.tool import ToolError

BEGIN, END, END_OF_FILE = "*** Begin Patch", "*** End Patch", "*** End of File"
ADD, UPDATE, DELETE, MOVE = "Add File", "Update File", "Delete File", "Move to"
NO_NEWLINE = "\\ No newline at end of file"
LINE_NUMBERS = re.compile(r"-\d+(,\d+)? \+\d+(,\d+)? @@.*")
"""A unified diff's, which models add from habit and often get wrong."""
FORMAT = (
    f"Write:\n{BEGIN}\n*** {UPDATE}: path\n@@\n unchanged line\n-old line\n+new line\n"
    f"*** {ADD}: path\n+line\n*** {DELETE}: path\n{END}"
)


@dataclass
class Hunk:
    """One run of changed lines, with the unchanged ones around them."""

    anchors: list[str] = field(default_factory=list)
    """Lines somewhere above it, such as the first of its class and of its function."""
    lines: list[tuple[str, str]] = field(default_factory=list)
    """Each with its mark: a space, `-` or `+`."""
    at_end: bool = False

    def marked(self, marks: str) -> list[str]:
        return [line for mark, line in self.lines if mark in marks]


@dataclass
class Operation:
    """What a patch does to one file."""

    kind: str
    path: str
    move_to: str | None = None
    hunks: list[Hunk] = field(default_factory=list)


def parse(patch: str) -> list[Operation]:
    """Returns a patch's operations, or raises `ToolError`. A fence or a here-document around it is passed over."""
    lines = lines_of(patch)
    first = next((index + 1 for index, line in enumerate(lines) if line.strip() == BEGIN), None)
    last = next((index for index in reversed(range(len(lines))) if lines[index].strip() == END), None)
    if first is None or last is None:
        raise ToolError(f"The patch lacks the line {BEGIN if first is None else END}. {FORMAT}")
    sections: list[tuple[Operation, list[str]]] = []
    for line in lines[first:last]:
        header = PATCH_HEADER.fullmatch(line)
        if header and header[1] != MOVE:
            sections.append((Operation(header[1], header[2].strip()), []))
        elif header and sections and sections[-1][0].kind == UPDATE:
            sections[-1][0].move_to = header[2].strip()
        elif sections and line.rstrip() not in (BEGIN, END, NO_NEWLINE):
            sections[-1][1].append(line)
        elif not sections and line.strip():
            raise _unexpected(line)
    if not sections:
        raise ToolError(f"The patch names no file. {FORMAT}")
    for operation, body in sections:
        operation.hunks = _hunks(body, operation.kind)
        if operation.kind == UPDATE and not (
            operation.move_to or any(h.marked("+-") for h in operation.hunks)
        ):
            raise ToolError(f"The patch has no - or + line for {operation.path}. {FORMAT}")
    return [operation for operation, _ in sections]


def _hunks(body: list[str], kind: str) -> list[Hunk]:
    hunks = [Hunk()]
    marks = {ADD: "+", UPDATE: " +-", DELETE: "-"}[kind]
    blank_lines = 0
    for line in body:
        if not line:
            blank_lines += 1
            continue
        if line.startswith("@@"):
            if hunks[-1].lines:
                hunks.append(Hunk())
            if (anchor := line[2:].strip()) and not LINE_NUMBERS.fullmatch(anchor):
                hunks[-1].anchors += filter(None, [anchor.removesuffix("@@").strip()])
        elif line.rstrip() == END_OF_FILE:
            hunks[-1].at_end = True
        elif line[0] in marks:
            # Within a hunk, an empty line has lost its mark. Around one, it is only spacing.
            hunks[-1].lines += [(marks[0], "")] * (blank_lines if hunks[-1].lines else 0)
            hunks[-1].lines.append((line[0], line[1:]))
        else:
            raise _unexpected(line)
        blank_lines = 0
    return [hunk for hunk in hunks if hunk.lines]


def _unexpected(line: str) -> ToolError:
    return ToolError(f"Nothing was changed: the patch cannot have the line {line[:200]!r} there. {FORMAT}")
