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
    """As the projection had them at one moment. Sessions are named by subject."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        rows = connection.execute("SELECT subject, key, parent FROM sessions ORDER BY first_seq").fetchall()
        self.keys: dict[str, str] = {subject: key for subject, key, _ in rows}
        self.seen_until: int = connection.execute("SELECT seq FROM position").fetchall()[0][0]
        self._parents: dict[str, str | None] = {subject: parent for subject, _, parent in rows}
        self._children = defaultdict[str | None, list[str]](list)
        for subject, parent in self._parents.items():
            self._children[parent].append(subject)

    def of(self, *roots: str) -> dict[str, str]:
        """The keys of these sessions and their descendants."""
        members: dict[str, str] = {}
        waiting = [root for root in roots if root in self.keys]
        for subject in waiting:
            if subject not in members:
                members[subject] = self.keys[subject]
                waiting += self._children[subject]
        return members

    def roots_without(self, used: Iterable[str]) -> list[str]:
        """The topmost sessions that are not among `used`, and have no descendant that is."""
        kept: set[str | None] = {None}
        subject: str | None
        for subject in used:
            while subject is not None and subject not in kept:
                kept.add(subject)
                subject = self._parents.get(subject)
        idle = self.keys.keys() - kept
        return [each for each in self.keys if each in idle and self._parents[each] not in idle]


def idle_since(connection: DuckDBPyConnection, time: datetime) -> tuple[Families, list[str]]:
    families = Families(connection)
    used = connection.execute(USED_SINCE, {"since": time.timestamp()}).fetchall()
    return families, families.roots_without(subject for (subject,) in used)
