"""Looks into the other sessions of a task: for whom it is done, and whether one of them waits for the owner."""

from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.grants import QuestionReserved
from clawbus_common.events.messages import AnyInput, DelegatedTask
from clawbus_runner.core.state import State
from clawbus_runner.turns.journal import Journal


class TaskSessions:
    """The sessions of one task. Each is folded once, and then only brought up to date."""

    def __init__(self, log: Log, cause: str) -> None:
        self._log = log
        self._cause = cause
        self._journals: dict[str, Journal] = {}

    async def is_asking(self, asker: QuestionReserved) -> bool:
        """Whether a session's question is open, or is about to be."""
        state = await self._state(asker.session_key)
        turn, call = state.turn, state.pending.get(asker.request)
        if not turn or turn.origin.cause != self._cause:
            return False
        is_about_to = call is not None and call.started_on is None and asker.request not in turn.approvals
        return bool(turn.question) or is_about_to

    async def first_caller(self, message: AnyInput) -> tuple[AnyInput, State] | None:
        """Follows a delegated task up to the message that waits for its result, in the session where it began.

        That is the latest `/approve`, where one has taken the first message's place.
        """
        while isinstance(message, DelegatedTask):
            state = await self._state(message.reply_to.chat)
            if not (work := state.work.get(message.id)):
                return None
            turn = state.turn
            message = turn.message if turn and turn.task == work.task else work.caller.message
            if not isinstance(message, DelegatedTask):
                return message, state
        return None

    async def _state(self, session_key: str) -> State:
        if session_key not in self._journals:
            self._journals[session_key] = Journal(self._log, subjects.session(session_key))
        await self._journals[session_key].refresh()
        return self._journals[session_key].state


async def is_running(log: Log, session_key: str, cause: str) -> bool:
    """Whether a session still works on a task, or waits for delegated work or a background command of it."""
    journal = Journal(log, subjects.session(session_key))
    await journal.refresh()
    state = journal.state
    callers = [each.caller for each in state.work.values()] + [each.caller for each in state.watches.values()]
    return any(each.origin.cause == cause for each in (*callers, *([state.turn] if state.turn else ())))
