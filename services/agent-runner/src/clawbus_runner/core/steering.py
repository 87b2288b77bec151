"""Handles the messages in the queue: slash commands, the queue's modes, and stopping."""

from itertools import takewhile

from clawbus_common.events.base import Origin
from clawbus_common.events.channel import AGENT_CHANNEL, Failure, ReplyReady
from clawbus_common.events.messages import Cancellation, DelegatedTask, InputMessage
from clawbus_common.events.session import TurnStarted
from clawbus_common.events.steering import CommandAnswered
from clawbus_common.text.i18n import translatable, translate
from clawbus_common.text.slash_commands import COMMANDS, argument_of
from clawbus_runner.core import approvals, delegation, withdrawing
from clawbus_runner.core.copying import replace
from clawbus_runner.core.state import Queued, State, Turn

STOPPED = translatable("This was stopped before it had an answer.")
PASSED_OVER = translatable(
    "You wrote something else, so the request for approval is withdrawn, and its command did not run."
)


def timing(message: InputMessage) -> str:
    """Says when a message is handled: `at_once`, `in_order` between turns, or `as_turn`."""
    if message.pipeline:
        return "as_turn"
    if message.command == "skill" and not argument_of(message.text):
        return "at_once"
    return COMMANDS[message.command].timing if message.command in COMMANDS else "as_turn"


def next_command(state: State) -> Queued | None:
    """Returns the slash command that is to be answered now, if any."""
    urgent = next((queued for queued in state.queue if timing(queued.message) == "at_once"), None)
    if urgent is None and state.queue and not state.turn and timing(state.queue[0].message) == "in_order":
        return state.queue[0]
    return urgent


def next_turn(state: State) -> TurnStarted:
    """Starts a turn for the first queued message, and those that its queue mode joins to it."""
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
        messages=tuple(queued.message.id for queued in taken),
        fresh=bool(is_stale or (occasion and occasion.isolated)),
    )


def corrections(state: State, turn: Turn) -> list[Queued]:
    """Returns the messages that join the running turn once its running tools have ended."""
    if turn.message.queue_mode is None or turn.compacting.flushing:
        return []
    return _joinable(state, turn.messages[0], "steer")


def _joinable(state: State, first: Queued, mode: str) -> list[Queued]:
    def joins(queued: Queued) -> bool:
        message = queued.message
        same_chat = (message.reply_to, queued.origin.audience) == (
            first.message.reply_to,
            first.origin.audience,
        )
        # Attachments are read when a turn starts, so they cannot join one that runs.
        if mode == "steer" and message.attachments:
            return False
        return message.queue_mode == mode and not (message.command or message.pipeline) and same_chat

    return list(takewhile(joins, state.queue))


def is_overtaken(state: State, turn: Turn) -> bool:
    """Whether a later message ends this turn."""
    return is_question_passed_over(state, turn) or (
        turn.message.queue_mode is not None
        and any(w.message.queue_mode == "interrupt" and not w.message.command for w in state.queue)
    )


def is_question_passed_over(state: State, turn: Turn) -> bool:
    """Whether the person wrote something else after a request for approval, and so has moved on."""
    question = turn.question
    written = [
        queued.seq
        for queued in state.queue
        if not (isinstance(queued.message, DelegatedTask) or queued.message.options.occasion)
    ]
    return bool(question and not question.needed.ask_at and max(written, default=0) > question.seq)


def reset(state: State) -> State:
    """Clears the history, as `/new` does."""
    return replace(state, history=(), resets=state.resets + 1, unsummarised_turns=0)


def after_command(state: State, event: CommandAnswered) -> State:
    """Applies a slash command's effect, and puts its answer into the outbox."""
    command, turn = state.command, state.turn
    assert command
    state = replace(state, command=None, preferences=event.preferences or state.preferences)
    state = delegation.kill(state, event.kills)
    text, failure = event.text, event.refused
    if isinstance(command.message, Cancellation):
        return _stop(state, command)
    if event.effect == "reset":
        state = replace(reset(state), asides=())
    elif event.effect == "stop":
        state = _stop(state, command)
    elif event.passed_on_for:
        if not command.message.queue_mode and (taken := _taken_over(state, command, event.passed_on_for)):
            return taken
    elif event.verdict:
        question = turn and turn.question
        if not (turn and question and question.needed.code == event.verdict[0]):
            text, failure = translate(command.message.language, "That request has just expired."), True
        else:
            # The question was that caller's one answer, so the turn's own goes to the one who approves.
            takes_over = not (turn.message.queue_mode or command.message.queue_mode or question.needed.ask_at)
            if takes_over:
                turn = replace(turn, messages=(*turn.messages, command))
            state = approvals.after_verdict(state, turn, event.verdict[1])
            if takes_over:
                return state
    if command.message.reply_to.channel == AGENT_CHANNEL and command.message.command == "approve":
        # The session that passed it on answers its sender.
        return state
    reply = _reply(command, text, "refused" if failure else None, event.borrowed)
    return replace(state, outbox=(*state.outbox, reply))


def _taken_over(state: State, command: Queued, cause: str) -> State | None:
    """Makes the sender of an `/approve` the one who gets a task's answer. None if the task is over."""
    turn = state.turn
    if turn and turn.origin.cause == cause:
        message = command.message.model_copy(update={"pipeline": turn.message.pipeline})
        turn = replace(turn, messages=(*turn.messages, replace(command, message=message)))
    caller = command.message.model_copy(update={"command": None, "text": "", "attachments": ()})
    works = {
        work.id: replace(work, caller=replace(work.caller, message=caller))
        for work in state.work.values()
        if work.caller.origin.cause == cause
    }
    return (
        replace(state, turn=turn, work={**state.work, **works}) if works or turn is not state.turn else None
    )


def _stop(state: State, command: Queued) -> State:
    """Stops the turn, the queued messages and delegated work; for a `Cancellation`, only that of one message."""
    only, turn = command.message.cancels if isinstance(command.message, Cancellation) else None, state.turn
    dropped = [w for w in state.queue if w.seq < command.seq and only in (None, w.message.id)]
    works = [work for work in state.work.values() if only in (None, work.task, work.caller.message.id)]
    between_turns = {work.task: work.caller for work in works if not (turn and turn.task == work.task)}
    # A session that cancels its own request wants no reply.
    callers = [
        queued
        for queued in (*dropped, *between_turns.values())
        if queued.message.queue_mode is None and not (only and isinstance(queued.message, DelegatedTask))
    ]
    state = delegation.cancel(state, works)
    return replace(
        state,
        turn=replace(turn, stopped=True) if turn and only in (None, turn.task, turn.message.id) else turn,
        queue=tuple(queued for queued in state.queue if queued not in dropped),
        history=withdrawing.marked(state.history, between_turns, "stopped"),
        outbox=(
            *state.outbox,
            *(_reply(each, translate(each.message.language, STOPPED), "stopped") for each in callers),
        ),
        ongoing=state.ongoing if only else {},
    )


def _reply(
    queued: Queued, text: str, failure: Failure | None, borrowed: tuple[str, ...] = ()
) -> tuple[ReplyReady, Origin]:
    message = queued.message
    reply = ReplyReady(
        id=f"{failure or 'reply'}:{message.id}",
        to=message.reply_to,
        in_reply_to=(message.id,),
        text=text,
        failure=failure,
        session_key=message.session_key,
        borrowed=borrowed,
    )
    return reply, queued.origin
