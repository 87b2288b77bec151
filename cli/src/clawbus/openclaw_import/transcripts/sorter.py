"""Gives each message of a transcript its sender and its session. One transcript can hold several people's."""

import re
from collections.abc import Iterator

from clawbus.openclaw_import.transcripts.destinations import Destination, chat_of, is_shared, sender_of
from clawbus.openclaw_import.transcripts.parser import DELIVERED, TranscriptLine, changed
from clawbus.openclaw_import.transcripts.stores import StoredSession
from clawbus_common.config.schema import Config
from clawbus_common.events.base import OWNER

SYSTEM_EVENTS = re.compile(r"^System(?: \(untrusted\))?: .*\n+", re.M)
"""2026.3 puts the session's reminders and the ends of its commands before the next message, whoever's it is."""


class Sorter:
    """Sorts a transcript's messages into sessions.

    What cannot be shown to be someone else's stays in the transcript's own session.
    """

    def __init__(self, config: Config, session: StoredSession, own: Destination) -> None:
        self._config = config
        self._session = session
        self._is_shared = is_shared(session)
        self._usual = own
        self._asker: Destination | None = None
        """Whose message has no answer yet."""

    def sort(self, line: TranscriptLine) -> Iterator[tuple[Destination, TranscriptLine]]:
        """Yields a message with its destination, or nothing if it is tool work that a guest must not see."""
        message = line.message
        if message.role == "user":
            chat = chat_of(self._config, self._session, line.about) if self._is_shared else None
            # A transcript without a key shows here that it was a group's or the owner's.
            if chat and chat.audience.kind != "person" and not self._session.key:
                self._usual = chat
            place = chat or self._usual
            # An answer to two people at once may be meant for either.
            self._asker = place if self._asker in (None, place) else self._usual
            if place != self._usual:
                line = changed(line, text=SYSTEM_EVENTS.sub("", message.text))
            yield place, self._with_sender(line, place)
            return
        is_answer = message.role != "summary" and message.author != DELIVERED
        place = self._asker if self._asker and is_answer else self._usual
        if is_answer and message.role == "assistant" and not message.calls:
            self._asker = None
        # Tools worked on the owner's files there, so a guest takes along only what the chat showed.
        if place == self._usual or (message.role == "assistant" and not message.calls):
            yield place, line

    def _with_sender(self, line: TranscriptLine, place: Destination) -> TranscriptLine:
        sender = sender_of(line.about)
        heading = f"{line.message.time.astimezone(self._config.timezone):%a %Y-%m-%d %H:%M %Z}"
        name = " ".join(sender.name.replace("]", " ").split()) if sender else ""
        if sender and place.audience.kind == "group":
            heading += f", from {name} (id {sender.id})"
        author = sender.id if sender else "owner" if place.audience == OWNER else "user"
        return changed(line, author=author, name=name, heading=heading)
