"""Where a session keeps its copies of other sessions' files. Erasing one of those finds them by their folder's name."""

import re
from collections.abc import Iterable

from clawbus_common.access.attachments import INBOX, inbox_of

RECEIVED = re.compile(
    rf"\A{INBOX}/[0-9a-f]{{12}}/(?:(?P<marks>[0-9a-f]{{8}}(?:-[0-9a-f]{{8}})*)(?:\.\d+)?/)?"
)


def sender_mark(subject: str) -> str:
    """Returns what stands for a session in the name of a folder with copies of its files."""
    return subject.removeprefix("session.")[:8]


def handover_folder(recipient: str, marks: Iterable[str], version: int) -> str:
    """Returns the folder for files from other sessions. Its name has the mark of each that they came through."""
    return f"{inbox_of(recipient)}/{'-'.join(dict.fromkeys(marks))}{f'.{version}' if version > 1 else ''}"


def marks_in(path: str) -> list[str]:
    """Returns the marks of the sessions that a path in a workspace came through, if it is such a copy."""
    found = RECEIVED.match(path)
    return found["marks"].split("-") if found and found["marks"] else []


def received_name(path: str) -> str:
    """Returns a path in a workspace without the inbox's folders, which is as its sender named it."""
    return RECEIVED.sub("", path)
