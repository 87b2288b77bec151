"""What becomes of the messages that wait: commands, the queue's modes, and stopping."""

from itertools import takewhile

from clawbus_common.events.base import Origin
from clawbus_common.events.channel import Failure, ReplyReady
from clawbus_common.events.session import MessageAccepted, TurnStarted
from clawbus_common.events.steering import CommandAnswered
from clawbus_common.text.slash_commands import COMMANDS, argument_of
from clawbus_runner.core import approvals, delegation, withdrawing
from clawbus_runner.core.copying import replace
from clawbus_runner.core.state import State, Turn, Waiting

STOPPED = "This was stopped before it had an answer."
PASSED_OVER = (
    "You wrote something else, so the request for approval is withdrawn, and its command did not run."
)


def timing(message: MessageAccepted) -> str:
    if message.pipeline:
        return "as_turn"
    if message.command == "skill" and not argument_of(message.text):
        return "at_once"
    return COMMANDS[message.command].timing if message.command in COMMANDS else "as_turn"


def next_command(state: State) -> Waiting | None:
    urgent = next((waiting for waiting in state.queue if timing(waiting.message) == "at_once"), None)
    if urgent is None and state.queue and not state.turn and timing(state.queue[0].message) == "in_order":
        return state.queue[0]
    return urgent


def next_turn(state: State) -> TurnStarted:
    first = state.queue[0]
    taken = [first]
    if first.message.queue_mode in ("collect", "interrupt") and not (
        first.message.command or first.message.pipeline
    ):
        taken = _joinable(state, first, first.message.queue_mode)
    limit, occasion = first.message.reset_before, first.message.options.occasion
    is_stale = limit and state.last_written and state.last_written < limit
    return TurnStarted(
        id=f"t{state.turns + 1}",
        messages=tuple(waiting.message.id for waiting in taken),
        fresh=bool(is_stale or (occasion and occasion.isolated)),
    )


def corrections(state: State, turn: Turn) -> list[Waiting]:
    """The messages that join the running turn once its running tools have ended."""
    if turn.message.queue_mode is None or turn.compacting.flushing:
        return []
    return _joinable(state, turn.messages[0], "steer")


def _joinable(state: State, first: Waiting, mode: str) -> list[Waiting]:
    def joins(waiting: Waiting) -> bool:
        message = waiting.message
        same_place = (message.reply_to, waiting.origin.audience) == (
            first.message.reply_to,
            first.origin.audience,
        )
        # Attachments are read when a turn starts, so they cannot join one that runs.
        if mode == "steer" and message.attachments:
            return False
        return message.queue_mode == mode and not (message.command or message.pipeline) and same_place

    return list(takewhile(joins, state.queue))


def is_overtaken(state: State, turn: Turn) -> bool:
    """Whether a later message ends this turn."""
    return is_question_passed_over(state, turn) or (
        turn.message.queue_mode is not None
        and any(w.message.queue_mode == "interrupt" and not w.message.command for w in state.queue)
    )


def is_question_passed_over(state: State, turn: Turn) -> bool:
    """Someone who writes something else in reply to a question has moved on, and must not wait for it."""
    question = turn.question
    written = [
        waiting.seq
        for waiting in state.queue
        if not (waiting.message.delegation or waiting.message.options.occasion)
    ]
    return bool(question and not question.needed.ask_at and max(written, default=0) > question.seq)


def afresh(state: State) -> State:
    return replace(state, history=(), resets=state.resets + 1, unsummarised_turns=0)


def after_command(state: State, event: CommandAnswered) -> State:
    command, turn = state.command, state.turn
    assert command
    state = replace(state, command=None, preferences=event.preferences or state.preferences)
    state = delegation.kill(state, event.kills)
    text, failure = event.text, event.refused
    if command.message.cancels:
        return _stop(state, command)
    if event.effect == "reset":
        state = replace(afresh(state), asides=())
    elif event.effect == "stop":
        state = _stop(state, command)
    elif event.verdict:
        question = turn and turn.question
        if not (turn and question and question.needed.code == event.verdict[0]):
            text, failure = "That request has just expired.", True
        else:
            # The question was that caller's one answer, so the turn's own goes to the one who approves.
            takes_over = not (turn.message.queue_mode or command.message.queue_mode or question.needed.ask_at)
            if takes_over:
                turn = replace(turn, messages=(*turn.messages, command))
            state = approvals.after_verdict(state, turn, event.verdict[1])
            if takes_over:
                return state
    reply = _reply(command, text, "refused" if failure else None, event.borrowed)
    return replace(state, outbox=(*state.outbox, reply))


def _stop(state: State, command: Waiting) -> State:
    """The user's `/stop` ends everything. One that names a message ends only the work on that."""
    only, turn = command.message.cancels, state.turn
    dropped = [w for w in state.queue if w.seq < command.seq and only in (None, w.message.id)]
    works = [work for work in state.work.values() if only in (None, work.task, work.caller.message.id)]
    between_turns = {work.task: work.caller for work in works if not (turn and turn.task == work.task)}
    # A session that cancels its own request wants no reply.
    callers = [
        waiting
        for waiting in (*dropped, *between_turns.values())
        if waiting.message.queue_mode is None and not (only and waiting.message.delegation)
    ]
    state = delegation.cancel(state, works)
    return replace(
        state,
        turn=replace(turn, stopped=True) if turn and only in (None, turn.task, turn.message.id) else turn,
        queue=tuple(waiting for waiting in state.queue if waiting not in dropped),
        history=withdrawing.marked(state.history, between_turns, "stopped"),
        outbox=(*state.outbox, *(_reply(waiting, STOPPED, "stopped") for waiting in callers)),
        ongoing=state.ongoing if only else {},
    )


def _reply(
    waiting: Waiting, text: str, failure: Failure | None, borrowed: tuple[str, ...] = ()
) -> tuple[ReplyReady, Origin]:
    message = waiting.message
    reply = ReplyReady(
        id=f"{failure or 'reply'}:{message.id}",
        to=message.reply_to,
        in_reply_to=(message.id,),
        text=text,
        failure=failure,
        session_key=message.session_key,
        borrowed=borrowed,
    )
    return reply, waiting.origin
