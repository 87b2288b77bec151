"""A file's lines with the session that wrote each, and the diff from one version to the next."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from hashlib import sha256
from typing import NamedTuple

from clawbus_common.text.i18n import tr, translatable

LONGEST_DIFF = 4000
FORGOTTEN = translatable("[a line from a forgotten session]")


class Line(NamedTuple):
    """A line of a shared file, and the subject of the session that wrote it."""

    digest: str
    text: str
    session: str | None = None


@dataclass(frozen=True)
class Revision:
    """A file's new lines, and how they differ from the old ones."""

    lines: list[Line]
    diff: str
    sessions: set[str]
    """Those whose lines the diff shows."""


def revise(old: Sequence[Line], texts: Sequence[str], session: str | None) -> Revision:
    """Compares a file's lines with its new texts, and credits the new ones to `session`.

    The diff has no context lines, which would spread one session's text into another's changes.
    """
    new = [Line(sha256(text.encode()).hexdigest()[:16], text, session) for text in texts]
    # A line that was moved is still its first writer's, and stays unshown if that was forgotten.
    known = {line.digest: line for line in old}
    new = [known.get(line.digest, line) for line in new]
    matcher = SequenceMatcher(None, [line.digest for line in old], [line.digest for line in new])
    shown: list[str] = []
    sessions = {session} if session else set()
    for kind, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if kind != "equal":
            gone, come = old[old_from:old_to], new[new_from:new_to]
            shown.append(f"@@ -{old_from + bool(gone)},{len(gone)} +{new_from + bool(come)},{len(come)} @@")
            shown += [*(f"-{line.text}" for line in gone), *(f"+{line.text}" for line in come)]
            sessions.update(line.session for line in (*gone, *come) if line.session)
    diff = "\n".join(shown)
    if len(diff) > LONGEST_DIFF:
        rest = tr("[{count:,} more characters]", count=len(diff) - LONGEST_DIFF)
        diff = f"{diff[:LONGEST_DIFF]}\n{rest}"
    return Revision(new, diff, sessions)


def without(sessions: Collection[str], lines: Sequence[Line]) -> list[Line]:
    """Returns the lines with these sessions' text taken out.

    The digests stay, so that the user can remove these lines without bringing them back into the log.
    """
    return [Line(line.digest, tr(FORGOTTEN)) if line.session in sessions else line for line in lines]
