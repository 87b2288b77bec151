"""Which sessions go together, since a session is erased with its sub-agents and forks."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from duckdb import DuckDBPyConnection

# What erasing another session appends to one is no use of it.
USED_SINCE = """
    SELECT DISTINCT subject FROM events
    WHERE epoch(time) >= $since AND type NOT IN ('loans.erased', 'session.forgotten')
"""


class Families:
    """The tree of sessions as the projection had it at one moment. Sessions are named by subject."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        rows = connection.execute("SELECT subject, key, parent FROM sessions ORDER BY first_seq").fetchall()
        self.keys: dict[str, str] = {subject: key for subject, key, _ in rows}
        self.seen_until: int = connection.execute("SELECT seq FROM position").fetchall()[0][0]
        self._parents: dict[str, str | None] = {subject: parent for subject, _, parent in rows}
        self._children = defaultdict[str | None, list[str]](list)
        for subject, parent in self._parents.items():
            self._children[parent].append(subject)

    def of(self, *roots: str) -> dict[str, str]:
        """Returns the keys of these sessions and their descendants, by subject."""
        members: dict[str, str] = {}
        waiting, seen = list(roots), set[str]()
        for subject in waiting:
            if subject not in seen:
                seen.add(subject)
                waiting += self._children[subject]
                # A job's runs go on after the session that asked for it has aged out.
                if subject in self.keys:
                    members[subject] = self.keys[subject]
        return members

    def parent_of(self, subject: str) -> str | None:
        return self._parents.get(subject)

    def roots_without(self, used: Iterable[str]) -> list[str]:
        """Returns the topmost sessions that are not among `used`, and have no descendant that is."""
        kept: set[str | None] = {None}
        subject: str | None
        for subject in used:
            while subject is not None and subject not in kept:
                kept.add(subject)
                subject = self._parents.get(subject)
        idle = self.keys.keys() - kept
        return [each for each in self.keys if each in idle and self._parents[each] not in idle]


def used_since(connection: DuckDBPyConnection, time: datetime) -> tuple[Families, list[str]]:
    """Returns the families, and the subjects in which something has happened since `time`."""
    used = connection.execute(USED_SINCE, {"since": time.timestamp()}).fetchall()
    return Families(connection), [subject for (subject,) in used]
