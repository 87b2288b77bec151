"""Marks the requests in the history that were never finished, so that a later turn does not carry them out."""

from collections.abc import Container
from typing import Literal

from clawbus_common.events.messages import MessageAccepted
from clawbus_runner.core import tokens
from clawbus_runner.core.copying import replace
from clawbus_runner.core.history import History
from clawbus_runner.core.state import HistoryEntry

Cause = Literal["stopped", "interrupted", "failed"]

MARKED: dict[Cause, str] = {
    "stopped": "[{heading}] {text}\n\n[Clawbus] The user stopped this request, so it is withdrawn. "
    "Do not carry it out or resume it unless they ask again.",
    "interrupted": "[{heading}] {text}\n\n[Clawbus] The work on this request was stopped by the user's next "
    "message. It is withdrawn, unless that message amends it or asks for it.",
    "failed": "[{heading}; it ended in an error that the user has seen, so take it up only if they ask] {text}",
}


def marked(history: History, ids: Container[str], cause: Cause) -> History:
    return tuple(
        mark(entry, cause)
        if isinstance(entry.event, MessageAccepted) and entry.event.id in ids and entry.pruned is None
        else entry
        for entry in history
    )


def mark(entry: HistoryEntry, cause: Cause) -> HistoryEntry:
    assert isinstance(entry.event, MessageAccepted)
    text = MARKED[cause].format(heading=entry.event.heading, text=entry.event.text)
    return replace(entry, pruned=text, tokens=tokens.PER_MESSAGE + tokens.count(text))
