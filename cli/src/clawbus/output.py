"""Standard output carries the result, and standard error everything else."""

import json
import sys
from datetime import datetime
from typing import Annotated, Any

import typer

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import in_language, tr, use_language


def english_for_programs(context: typer.Context, as_json: bool) -> bool:
    """Has a command with `--json` speak English, and the services that it asks too, since programs read it."""
    if as_json:
        context.with_resource(in_language("en"))
        use_language(lambda: "en")  # An error is printed after the command's context has closed.
    return as_json


JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON.", callback=english_for_programs)]

LINE_WIDTH = 100

# Text from users and models could otherwise move the cursor, retitle the window or write the clipboard.
CONTROL_CHARACTERS = dict.fromkeys([*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0)])


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, default=datetime.isoformat), flush=True)


def harmless(text: str) -> str:
    """Removes control characters, so that printed text cannot drive the terminal."""
    return text.translate(CONTROL_CHARACTERS)


def note(text: str) -> None:
    """Prints a line on standard error."""
    print(harmless(text), file=sys.stderr, flush=True)


def one_line(text: str) -> str:
    """Joins text into one line, and cuts it to `LINE_WIDTH`."""
    line = " ".join(harmless(text[: LINE_WIDTH * 4]).split())
    return line if len(line) <= LINE_WIDTH else line[: LINE_WIDTH - 1] + "…"


def padded(text: str, width: int, *, right: bool = False) -> str:
    """Fills text with spaces to a width on the screen, where a Chinese character takes two columns."""
    from wcwidth import wcswidth

    gap = " " * (width - wcswidth(text))
    return gap + text if right else text + gap


def error_text(error: ClawbusError | OSError) -> str:
    """Words an expected error for the user."""
    if isinstance(error, ClawbusError):
        return str(error)
    cause = error.strerror or error
    return f"{error.filename}: {cause}." if error.filename else tr("The system said: {cause}.", cause=cause)
