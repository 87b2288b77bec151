"""Builds the history with which an imported session goes on."""

from clawbus_common.events.base import Audience
from clawbus_common.events.history import Compacted
from clawbus_common.events.imports import HistoryImported
from clawbus_common.history.imported import events_of
from clawbus_runner.core import history
from clawbus_runner.core.copying import replace
from clawbus_runner.core.state import HistoryEvent, State
from clawbus_runner.texts import TEXTS


def after_import(state: State, event: HistoryImported, audience: Audience | None) -> State:
    """Makes the imported messages the history. They have no events of their own, so their sequences are negative."""
    if not event.resumes:
        return state
    said: list[tuple[int, HistoryEvent]] = []
    if event.summary:
        said.append((0, Compacted(text=TEXTS["summary"].format(summary=event.summary))))
    turn = 0
    for message in event.messages:
        turn -= message.role == "user"
        if message.role != "summary":
            said += ((turn, each) for each in events_of(event, message))
    entries = tuple(
        replace(history.entry_for(-number, turn, each), imported=True)
        for number, (turn, each) in enumerate(said, 1)
    )
    return replace(state, audience=audience, history=entries, last_written=state.now, last_response=state.now)
