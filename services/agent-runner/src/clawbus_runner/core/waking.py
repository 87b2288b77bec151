"""Wakes the agent when a background command ends.

A watch waits with `exit.awaited`, whose result is the message that starts a turn once the session is idle. Until
then the watch can be dropped, and the message with it. Delegated work hands its watches up with its report.
"""

from collections.abc import Callable, Iterable

from clawbus_common.events.channel import BackgroundCommand
from clawbus_common.events.exits import ExitAwaited
from clawbus_common.events.messages import Cancellation, CommandExit, DelegatedTask, WorkReport
from clawbus_common.events.session import ToolFinished, TurnEnded, TurnStarted
from clawbus_common.events.steering import CommandAnswered
from clawbus_runner.core import delegation
from clawbus_runner.core.copying import replace
from clawbus_runner.core.state import Accepted, Queued, State, Turn, Watch

MOST_WAKES = 10
"""For one message of a person's, since each wake may start another command."""
REMEMBERED_CAUSES = 64


def wakes_left(state: State, caller: Queued) -> int:
    return MOST_WAKES - state.wakes.get(caller.origin.cause, 0)


def _watching(state: State, commands: Iterable[BackgroundCommand], task: str, caller: Queued) -> State:
    new = {f"exit:{command.id}": Watch(command, task, caller) for command in commands}
    return replace(state, watches={**state.watches, **new}) if new and wakes_left(state, caller) else state


def _without(state: State, is_over: Callable[[Watch], bool]) -> State:
    over = {key for key, watch in state.watches.items() if is_over(watch)}
    if not over:
        return state
    return replace(
        state,
        watches={key: watch for key, watch in state.watches.items() if key not in over},
        pending={key: pending for key, pending in state.pending.items() if key not in over},
    )


def after_tool(state: State, turn: Turn, event: ToolFinished) -> State:
    """Watches the commands that a call began, and no longer those whose end it has shown."""
    if event.watched:
        begun = (BackgroundCommand(id=each, session_key=turn.message.session_key) for each in event.watched)
        state = _watching(state, begun, turn.task, delegation.caller_of(turn))
    own = turn.message.session_key
    return _without(state, lambda watch: watch.command.id in event.ended and watch.command.session_key == own)


def after_report(state: State, report: WorkReport) -> State:
    """Takes over the commands of work that is still wanted. Call it before the report itself is folded."""
    work = state.work.get(report.work)
    if work is None or work.report or work.given_up:
        return state
    return _watching(state, report.commands, work.task, work.caller)


def after_command(state: State, event: CommandAnswered) -> State:
    """Drops the watches on `/new` and `/stop`. Call it before the command itself is folded."""
    assert state.command
    if isinstance(message := state.command.message, Cancellation):
        return _without(state, lambda watch: message.cancels in (watch.task, watch.caller.message.id))
    return _without(state, lambda _: True) if event.effect else state


def after_exit(state: State, ended: Accepted[CommandExit]) -> State:
    key = ended.message.request
    return replace(state, watches={**state.watches, key: replace(state.watches[key], exit=ended)})


def after_ignoring(state: State, request: str) -> State:
    return _without(state, lambda watch: watch is state.watches[request])


def _is_delegated(watch: Watch) -> bool:
    return isinstance(watch.caller.message, DelegatedTask)


def next_wait(state: State) -> tuple[ExitAwaited, Watch] | None:
    """Returns the request that a watch still lacks."""
    for key, watch in state.watches.items():
        if not (watch.exit or key in state.pending or _is_delegated(watch)):
            return ExitAwaited(id=key, command=watch.command), watch
    return None


def ready_exits(state: State) -> list[Queued]:
    """Returns the ends that start the next turn: all that have come for one caller."""
    ended = [(watch.caller.origin.cause, watch.exit) for watch in state.watches.values() if watch.exit]
    return [each for cause, each in ended if cause == ended[0][0]]


def before_turn(state: State, event: TurnStarted) -> State:
    """Moves the ends that a turn begins with into the queue, and counts the wake."""
    taken = [each for each in ready_exits(state) if each.message.id in event.messages]
    if not taken:
        return state
    cause = taken[0].origin.cause
    others = [item for item in state.wakes.items() if item[0] != cause][1 - REMEMBERED_CAUSES :]
    state = replace(
        state, queue=(*taken, *state.queue), wakes={**dict(others), cause: state.wakes.get(cause, 0) + 1}
    )
    return _without(state, lambda watch: watch.exit in taken or not wakes_left(state, watch.caller))


def with_commands(state: State, ended: TurnEnded) -> TurnEnded:
    """Adds to a report the commands that its work leaves running."""
    left = tuple(
        watch.command
        for watch in state.watches.values()
        if _is_delegated(watch) and watch.caller.message.id in ended.reply.in_reply_to
    )
    return ended.model_copy(update={"commands": left}) if left and not ended.held else ended


def after_turn(state: State, ended: TurnEnded) -> State:
    """Drops the watches that a report has handed up, and those of an audience that the session has left."""
    return _without(
        state, lambda watch: watch.command in ended.commands or watch.caller.origin.audience != state.audience
    )
