"""Brings OpenClaw's conversations into the log."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from clawbus.openclaw_import.layout import agent_named
from clawbus.openclaw_import.transcripts.destinations import (
    NOBODY,
    Destination,
    destination_of,
    has_guests,
    key_of,
)
from clawbus.openclaw_import.transcripts.parser import read_transcript
from clawbus.openclaw_import.transcripts.sorter import Sorter
from clawbus.openclaw_import.transcripts.stores import StoredSession, stored_sessions
from clawbus.openclaw_import.transcripts.writer import AlreadyImported, SessionWriter
from clawbus_common.access.session_keys import key_for, split
from clawbus_common.bus.log import Conflict, Log
from clawbus_common.config.schema import Config
from clawbus_common.text.i18n import tr, translatable

MOST_NAMED_KEYS = 5


@dataclass
class ConversationReport:
    """What importing the conversations added, and what the user should know."""

    sessions: int = 0
    messages: int = 0
    """Both count what this run added."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


async def import_conversations(
    source: Path,
    config: Config,
    log: Log | None,
    on_progress: Callable[[int, int], None],
    main_key: str = "main",
) -> ConversationReport:
    """Appends the messages that the log does not have yet.

    Without a log, it only counts. `on_progress` gets the sessions that are done, and their total.
    """
    problems: list[str] = []
    with ExitStack() as stack:
        ids = [agent.id for agent in config.agents.all]
        # The oldest first, so that lists show the sessions in the order in which they were used. Those of a
        # folder such as `main-agent` go before, so that the agent goes on from its own.
        sessions = sorted(
            stored_sessions(source, stack, problems),
            key=lambda each: (each.key is not None, each.agent_id in ids, each.updated),
        )
        for session in sessions:
            session.agent_id = agent_named(session.agent_id, ids) or session.agent_id
            # With `session.scope: "global"`, the one session has no agent in its key.
            if session.key and (session.key == "global" or split(session.key)[1] == main_key):
                session.key = key_for(session.agent_id)
        run = _Run(config, log, sessions, problems)
        await run.read_earlier()
        for done, session in enumerate(sessions):
            on_progress(done, len(sessions))
            try:
                await run.take(session)
            except Conflict:
                problems.append(
                    tr(
                        "{session} was in use. Run the import again for the rest of it.",
                        session=key_of(session),
                    )
                )
        on_progress(len(sessions), len(sessions))
    return run.report()


class _Run:
    def __init__(
        self, config: Config, log: Log | None, sessions: list[StoredSession], problems: list[str]
    ) -> None:
        self._config = config
        self._log = log
        self._problems = problems
        self._by_key = {session.key: session for session in sessions if session.key}
        self._latest = {key_of(session): session for session in sessions if session.key}
        self._has_guests = has_guests(config, self._by_key)
        self._earlier: dict[str, AlreadyImported] = {}
        self._stored: set[str] = set()
        self._places: dict[str, Destination] = {}
        self._added: dict[str, int] = {}
        self._guests: set[str] = set()

    async def read_earlier(self) -> None:
        for key in self._latest:
            self._earlier[key] = await AlreadyImported.read(self._log, key)
            self._stored |= self._earlier[key].ids

    async def take(self, session: StoredSession) -> None:
        """Imports one stored session, which may fill several of ours."""
        place = destination_of(self._config, session, self._by_key)
        if not session.key and self._has_guests:
            # Nothing says whose it was, so only what its messages show to be someone's is theirs.
            place = Destination(place.key, NOBODY)
        own = await self._writer(place)
        writers = {place.key: own}
        sorter = Sorter(self._config, session, place)
        for transcript in session.transcripts:
            for line in chain([None], read_transcript(transcript, self._problems)):
                if line is None:
                    for writer in writers.values():
                        await writer.reset()
                # A transcript that was reset since an earlier import has lost its key, but is there.
                elif session.key or line.message.id not in self._stored:
                    for to, part in sorter.sort(line):
                        if to.key not in writers:
                            writers[to.key] = await self._writer(to)
                        await writers[to.key].add(part)
        for key, writer in writers.items():
            await writer.finish(resume=bool(session.key) and self._latest.get(key, session) is session)
            if writer.added:
                self._added[key] = self._added.get(key, 0) + writer.added
                if session.key and writer is not own:
                    self._guests.add(key)

    async def _writer(self, place: Destination) -> SessionWriter:
        if place.key not in self._earlier:
            self._earlier[place.key] = await AlreadyImported.read(self._log, place.key)
        self._places[place.key] = place
        return SessionWriter(self._log, place, self._earlier[place.key], self._problems)

    def report(self) -> ConversationReport:
        earlier, places = self._earlier, self._places
        remarks = {
            translatable(
                "Other people shared the main session. Their messages and the answers to them are now in "
                "sessions of their own: {keys}."
            ): self._guests,
            translatable(
                "These sessions were already in use here, and keep their history. What OpenClaw has of them "
                "was added for search: {keys}."
            ): [key for key in self._added if earlier[key].went_on],
            translatable("These sessions were forgotten here, and are not brought back: {keys}."): [
                key for key in places if earlier[key].forgotten
            ],
            translatable(
                "These sessions had a model of their own. To go on with it, send /model and its name there: {keys}."
            ): [
                f"{key} ({model})"
                for key, session in self._latest.items()
                if key in self._added and (model := session.chosen_model)
            ],
            translatable("It is not known whose these sessions are, so no agent can search them: {keys}."): [
                key for key in self._added if places[key].audience == NOBODY
            ],
        }
        notes = [tr(remark, keys=_listed(sorted(keys))) for remark, keys in remarks.items() if keys]
        problems = list(dict.fromkeys(self._problems))
        return ConversationReport(len(self._added), sum(self._added.values()), problems, notes)


def _listed(keys: list[str]) -> str:
    more = len(keys) - MOST_NAMED_KEYS
    names = ", ".join(keys[:MOST_NAMED_KEYS])
    return tr("{names} and {more:,} more", names=names, more=more) if more > 0 else names
