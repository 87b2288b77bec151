"""What users and agents said, taken from the log and kept with the position that it was read to."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import aclosing
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime, tzinfo
from pathlib import Path

from clawbus_common.bus.log import Log
from clawbus_common.contracts.search import CONVERSATIONS
from clawbus_common.events import subjects
from clawbus_common.events.base import Audience
from clawbus_common.events.codec import Record
from clawbus_common.events.history import NoteAdded
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.messages import Aside, MessageAccepted, as_input
from clawbus_common.events.session import ModelResponded
from clawbus_memory.projection.rows import Position
from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.documents import Chunk, Document, count_terms
from clawbus_memory.search.tables import LanceTable

logger = logging.getLogger(__name__)

EVENTS_BETWEEN_YIELDS = 16
QUIET_EVENTS_WORTH_SAVING = 1000


@dataclass(frozen=True)
class MessageRow:
    """A stored message. A row without a role only saves the position, or says whose session a subject is."""

    seq: int
    mark: str
    subject: str = ""
    key: str = ""
    agent_id: str = ""
    audience: str = ""
    id: str = ""
    role: str = ""
    time: str = ""
    text: str = ""
    imported: bool = False


@dataclass
class Conversation:
    """One audience's part of a session. Lines are only ever added, so their numbers hold."""

    document: Document
    collection: DocumentCollection
    lines: list[str] = field(default_factory=list)
    last_role: str = ""
    turn_begins: int = 1


class ConversationIndexer:
    """Reads messages from the log into one collection for each agent and audience."""

    def __init__(
        self, log: Log, store: Path, new_collection: Callable[[str, Audience], DocumentCollection]
    ) -> None:
        self.collections: dict[tuple[str, Audience], DocumentCollection] = {}
        self.table = LanceTable(store / "messages")
        self.is_loaded = False
        """Whether the collections hold the whole log, as it was at some time."""
        self._log = log
        self._new_collection = new_collection
        self._busy = asyncio.Lock()
        self._all: dict[tuple[str, Audience], Conversation] = {}
        self._sessions: dict[str, tuple[str, str]] = {}
        self._seen_messages: set[tuple[str, str]] = set()
        self._unsaved: list[MessageRow] = []
        self._position: Position | None = None
        self._saved_seq = 0

    def find(self, agent_id: str, audience: Audience, session_key: str) -> Conversation | None:
        found = self._all.get((subjects.session(session_key), audience))
        return found if found and found.collection is self.collections.get((agent_id, audience)) else None

    async def catch_up(self, zone: tzinfo) -> None:
        """Reads the log up to its end, starting from the saved rows the first time."""
        async with self._busy:
            if self._position is None:
                self._position = await self._load(zone)
            position, batch = self._position, []
            if await self._log.head() != position.seq:
                async with aclosing(self._log.read(subjects.EVERYTHING, after=position.seq)) as records:
                    try:
                        async for record in records:
                            position = Position.at(record)
                            batch += self._messages(record, position)
                            if record.seq % EVENTS_BETWEEN_YIELDS == 0:
                                await asyncio.sleep(0)
                    finally:
                        self._position = position
                        self._unsaved += batch
                        await self._add_to_collections(batch, zone)
            self.is_loaded = True

    async def save(self) -> None:
        """Writes the new rows and the position. The caller holds `IndexStorage.writing`."""
        rows, position = list(self._unsaved), self._position
        if position and (rows or position.seq - self._saved_seq > QUIET_EVENTS_WORTH_SAVING):
            await asyncio.to_thread(self._append, [*rows, MessageRow(position.seq, position.mark)])
            del self._unsaved[: len(rows)]
            self._saved_seq = position.seq

    async def forget(self, sessions: Collection[str]) -> None:
        """Removes sessions from memory and from disk. The caller holds `IndexStorage.writing`."""
        async with self._busy:
            await self._remove_conversations([key for key in self._all if key[0] in sessions])
            for subject in sessions:
                self._sessions.pop(subject, None)
            self._seen_messages = {seen for seen in self._seen_messages if seen[0] not in sessions}
            self._unsaved = [message for message in self._unsaved if message.subject not in sessions]
            quoted = ", ".join("'" + subject.replace("'", "''") + "'" for subject in sessions)
            await asyncio.to_thread(self.table.delete, f"subject IN ({quoted})")
            await asyncio.to_thread(self.table.scrub)

    async def discard(self) -> None:
        async with self._busy:
            self.is_loaded = False
            await self._remove_conversations(list(self._all))
            self._sessions, self._seen_messages, self._unsaved = {}, set(), []
            self._position, self._saved_seq = None, 0
            await asyncio.to_thread(self.table.discard)

    async def _load(self, zone: tzinfo) -> Position:
        saved = await asyncio.to_thread(self._read)
        position = Position(saved[-1].seq, saved[-1].mark) if saved else Position()
        if saved:
            async with aclosing(self._log.read(subjects.EVERYTHING, after=position.seq - 1)) as records:
                again = await anext(records, None)
            if again is None or Position.at(again) != position:
                await asyncio.to_thread(self.table.discard)
                return Position()
        for message in saved:
            self._sessions[message.subject] = message.key, message.agent_id
            if message.role == "User":
                self._seen_messages.add((message.subject, message.id))
        await self._add_to_collections(saved, zone)
        self._saved_seq = position.seq
        return position

    def _read(self) -> list[MessageRow]:
        try:
            rows = self.table.read(*(column.name for column in fields(MessageRow)))
            saved = [] if rows is None else [MessageRow(**row) for row in rows.to_pylist()]
        except Exception as error:  # LanceDB has no exceptions of its own.
            logger.warning("Rebuilding %s from the log: %.200s", self.table.folder, error)
            self.table.discard()
            return []
        return sorted(saved, key=lambda message: message.seq)

    def _append(self, messages: list[MessageRow]) -> None:
        import pyarrow

        self.table.append(pyarrow.Table.from_pylist([asdict(message) for message in messages]))
        self.table.optimize()

    def _messages(self, record: Record, position: Position) -> list[MessageRow]:
        subject, audience = record.subject, record.origin.audience
        if audience is None or not subject.startswith("session."):
            return []
        # Recall would bring routine checks, or a stranger's words, into the owner's turns. A rerun only repeats.
        if record.origin.trigger in ("heartbeat", "hook", "rerun"):
            return []
        match event := record.event:
            case HistoryImported():
                self._sessions[subject] = event.session_key, event.agent_id
                whose = (
                    position.seq,
                    position.mark,
                    subject,
                    *self._sessions[subject],
                    audience.model_dump_json(),
                )
                return [
                    MessageRow(
                        *whose, each.id, each.role.capitalize(), each.time.isoformat(), each.text, True
                    )
                    for each in event.new
                    if each.role in ("user", "assistant", "summary") and each.text.strip()
                ]
            case MessageAccepted() if (
                not isinstance(event, Aside) and (subject, event.id) not in self._seen_messages
            ):
                self._sessions[subject] = event.session_key, event.agent_id
                self._seen_messages.add((subject, event.id))
                # Text quoted from another session stays where forgetting that session can reach it.
                is_left_out = event.borrowed or as_input(event).command
                said = (event.id, "", "") if is_left_out else (event.id, "User", event.text)
            case NoteAdded(kind="speech") if subject in self._sessions:
                said = (f"speech:{record.seq}", "User", event.text)
            case ModelResponded(purpose="answer") if event.text.strip() and subject in self._sessions:
                said = (event.request, "Assistant", event.text)
            case _:
                return []
        (name, role, text), (key, agent_id) = said, self._sessions[subject]
        session = (subject, key, agent_id, audience.model_dump_json())
        return [MessageRow(position.seq, position.mark, *session, name, role, record.time.isoformat(), text)]

    async def _add_to_collections(self, messages: list[MessageRow], zone: tzinfo) -> None:
        by_conversation: dict[tuple[str, str], list[MessageRow]] = {}
        for message in messages:
            if message.role:
                by_conversation.setdefault((message.subject, message.audience), []).append(message)
        for said in by_conversation.values():
            conversation = self._conversation(said[0])
            chunks, counts = await asyncio.to_thread(_append_messages, conversation, said, zone)
            conversation.collection.extend(conversation.document, chunks, counts)

    def _conversation(self, first: MessageRow) -> Conversation:
        audience = Audience.model_validate_json(first.audience)
        if (first.subject, audience) not in self._all:
            if (reader := (first.agent_id, audience)) not in self.collections:
                self.collections[reader] = self._new_collection(
                    f"conversations {first.agent_id} {audience}", audience
                )
            document = Document(CONVERSATIONS + first.key, first.subject)
            self._all[first.subject, audience] = Conversation(document, self.collections[reader])
        return self._all[first.subject, audience]

    async def _remove_conversations(self, keys: list[tuple[str, Audience]]) -> None:
        for key in keys:
            gone = self._all.pop(key)
            gone.collection.remove(gone.document, await asyncio.to_thread(count_terms, gone.document.chunks))


def _append_messages(
    conversation: Conversation, messages: list[MessageRow], zone: tzinfo
) -> tuple[list[Chunk], Counter[str]]:
    numbered, imported = [], set()
    for message in messages:
        if message.role == "User" and conversation.last_role != "User":
            conversation.turn_begins = len(conversation.lines) + 1
        conversation.last_role = message.role
        day = datetime.fromisoformat(message.time).astimezone(zone).date()
        for line in f"{message.role}: {message.text.strip()}".replace("\r\n", "\n").split("\n"):
            conversation.lines.append(line)
            numbered.append((len(conversation.lines), line, day))
            if message.imported:
                imported.add(len(conversation.lines))
    chunks = conversation.document.cut(numbered)
    for chunk in chunks:
        chunk.imported = chunk.line in imported
    return chunks, count_terms(chunks)
