"""Aligns the history with the conversation that an HTTP client has sent.

A front end sends all of a chat each time, after edits too. Where the session has an exchange, its own entries
stay, with their tool results. What the caller no longer has goes, and what the session lacks is filled in.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from clawbus_common.events.channel import Exchange, TurnOptions
from clawbus_common.events.messages import AnyInput, Aside, InputMessage, MessageAccepted
from clawbus_common.events.session import ModelResponded
from clawbus_common.text.media_lines import split_media
from clawbus_runner.core import history, withdrawing
from clawbus_runner.core.history import History
from clawbus_runner.core.replies.remarks import words_in
from clawbus_runner.core.state import HistoryEntry, HistoryEvent, State

SEQS_PER_TURN = 2**20
"""More than the messages that a caller can send as its history."""


@dataclass(frozen=True)
class _Known:
    """An exchange that the session has: a message's turn, and those that its delegated work brought about."""

    message: MessageAccepted
    entries: History

    def is_same(self, exchange: Exchange) -> bool:
        if self.message.text.strip() != exchange.question.strip():
            return False
        has_answer = any(entry.spoken and isinstance(entry.event, ModelResponded) for entry in self.entries)
        if not (has_answer or exchange.answer.strip()):
            return True
        responses = [e for entry in self.entries if isinstance(e := entry.event, ModelResponded)]
        answers = [words_in(response).strip() for response in responses]
        own, told = next(filter(None, reversed(answers)), ""), exchange.answer.strip()
        # What became of the files that it named follows the model's text.
        if any(split_media(response.text).paths for response in responses):
            return own in told
        # A reply may have a notice, remarks or a streamed draft in paragraphs before the model's last text.
        return told == own or bool(own and told.endswith(f"\n\n{own}"))


def adopt(state: State, message_id: str) -> State:
    """Replaces the history by the one that came with this message, if any, before its turn begins."""
    queued = next(each for each in state.queue if each.message.id == message_id)
    message = queued.message
    if message.options.earlier is None:
        return state
    entries, summarised = _merged(state, message, message.options.earlier)
    read = {a.blob for e in entries if isinstance(e.event, InputMessage) for a in e.event.attachments}
    unread = tuple(a for a in message.attachments if not (a.earlier and (summarised or a.blob in read)))
    options = message.options.model_copy(update={"earlier": None})
    plain = replace(queued, message=message.model_copy(update={"attachments": unread, "options": options}))
    return replace(state, history=entries, queue=tuple(plain if w is queued else w for w in state.queue))


def _merged(state: State, message: AnyInput, earlier: Sequence[Exchange]) -> tuple[History, bool]:
    """Returns the new history, and whether a summary in it stands for the first of the exchanges."""
    entries, turn = state.history, state.turns + 1
    known = _exchanges(entries)
    # With the summary goes the rest of the turn in which it ends.
    summary = entries[: len(entries) - sum(len(each.entries) for each in known)]
    # What was said through another channel, or before a fork, is not the caller's to take back.
    foreign = {
        at
        for at, each in enumerate(known)
        if each.message.reply_to.channel != message.reply_to.channel
        or each.entries[0].turn in state.inherited
    }
    kept: list[HistoryEntry] = []
    passed, summarised = 0, False
    for index, exchange in enumerate(earlier):
        found = next((at for at in range(passed, len(known)) if known[at].is_same(exchange)), None)
        if found is None:
            kept += _filled_in(message, -(turn * SEQS_PER_TURN + 2 * index), exchange)
            continue
        if summary and index and not passed and foreign.issuperset(range(found)):
            kept, summarised = [], True
        kept += (
            e for at in range(passed, found + 1) if at == found or at in foreign for e in known[at].entries
        )
        passed = found + 1
    kept += (entry for at in range(passed, len(known)) if at in foreign for entry in known[at].entries)
    return (*(summary if summarised or foreign else ()), *kept), summarised


def _exchanges(entries: History) -> list[_Known]:
    known: list[_Known] = []
    for _, group in groupby(entries, key=lambda entry: entry.turn):
        turn = tuple(group)
        asked = [e for entry in turn if isinstance(e := entry.event, InputMessage | Aside)]
        if asked:
            known.append(_Known(asked[-1], turn))
        elif known:
            known[-1] = replace(known[-1], entries=(*known[-1].entries, *turn))
    return known


def _filled_in(message: AnyInput, number: int, exchange: Exchange) -> Iterator[HistoryEntry]:
    """Makes entries for an exchange that the session lacks. They have no events, so their sequences are negative."""
    blank = {"attachments": (), "options": TurnOptions(), "command": None, "pipeline": None}
    said: tuple[HistoryEvent, ...] = (
        message.model_copy(update={"text": exchange.question, **blank}),
        ModelResponded(request="", model="", text=exchange.answer),
    )
    for offset, event in enumerate(said):
        if event.text.strip():
            entry = replace(history.entry_for(number - offset, number, event), pruned=event.text)
            yield withdrawing.mark(entry, "stopped") if exchange.stopped and not offset else entry
