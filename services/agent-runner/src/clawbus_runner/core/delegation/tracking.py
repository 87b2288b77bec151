"""Tracks each piece of delegated work, from its task to its report."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from clawbus_common.events.messages import DelegatedTask, WorkReport
from clawbus_common.events.session import ToolFinished, TurnEnded
from clawbus_common.events.steering import TimerPurpose, TimerSet
from clawbus_common.events.work import WorkBegan
from clawbus_runner.core.copying import replace
from clawbus_runner.core.delegation import messages
from clawbus_runner.core.replies import remarks
from clawbus_runner.core.replies.final import said_in
from clawbus_runner.core.state import Accepted, Queued, State, Turn, Work
from clawbus_runner.core.tool_results import finished

GATHER = timedelta(seconds=2)
"""How long a result for a chat waits for those of the same task."""
REMEMBERED_CHILDREN = 30

ACCEPTED = (
    '{{"status": "accepted", "runId": "{id}", "childSessionKey": "{key}"}}\n'
    "The result will come to you as a message. Do not poll: end your turn when nothing else is left to do."
)


def _with(state: State, work: Work) -> State:
    return replace(state, work={**state.work, work.id: work})


def _without_timers(state: State, work: Work) -> State:
    pending = {
        key: each
        for key, each in state.pending.items()
        if not (isinstance(each.request, TimerSet) and each.request.work == work.id)
    }
    return replace(state, pending=pending)


def after_begin(state: State, turn: Turn, event: WorkBegan) -> State:
    """Starts tracking the work, and puts its task into the outbox."""
    task = event.message
    work = Work(event, turn.task, caller_of(turn))
    children = state.children
    if task.parent:
        children = {
            **dict(list(children.items())[1 - REMEMBERED_CHILDREN :]),
            work.id: (task.session_key, event.label),
        }
    return replace(_with(state, work), outbox=(*state.outbox, (task, turn.origin)), children=children)


def caller_of(turn: Turn) -> Queued:
    """Returns the turn's message without its content. Its sender gets the answers that later reports lead to."""
    message = turn.message.model_copy(
        update={"command": None, "pipeline": None, "text": "", "attachments": ()}
    )
    return replace(turn.messages[0], message=message)


def after_report(state: State, report: Accepted[WorkReport]) -> State:
    """Keeps the first report on work that is still wanted, and ignores any other."""
    work = state.work.get(report.message.work)
    if work is None or work.report:
        return state
    state = _with(_without_timers(state, work), replace(work, report=report))
    return _tell_to_stop(state, [work]) if work.given_up else state


def after_timer(state: State, timer: TimerSet) -> State:
    assert timer.work
    work = state.work[timer.work]
    if timer.purpose == "deadline":
        reason = "It did not finish within its time limit (subagents.runTimeoutSeconds), and was stopped."
        return _with(state, replace(work, given_up=reason))
    return _with(
        state, replace(work, gathered=True) if timer.purpose == "gather" else replace(work, waited_out=True)
    )


def hold_if_unfinished(state: State, turn: Turn, ended: TurnEnded) -> TurnEnded:
    """Holds a reply back while the task's work goes on, if its caller takes one answer or it says nothing.

    A model that fails now must not end that work, so its failure is held too.
    """
    reply = ended.reply
    if not of_task(state, turn.task) or reply.failure not in (None, "model", "budget"):
        return ended
    is_silent = turn.response is not None and not (said_in(turn.response) or turn.named)
    return ended.model_copy(
        update={"held": turn.message.queue_mode is None or is_silent or bool(reply.failure)}
    )


def after_turn(state: State, turn: Turn, ended: TurnEnded) -> State:
    """Cancels the work of a turn that was stopped or failed. Other work goes on, for the turn's latest sender."""
    works = of_task(state, turn.task)
    if not works:
        return state
    if turn.stopped or (ended.reply.failure and not ended.held):
        return cancel(state, works)
    caller, unsaid = caller_of(turn), remarks.held_over(turn, ended.reply) if ended.held else ()
    named = turn.named if ended.held else ()
    going_on = {work.id: replace(work, caller=caller, unsaid=unsaid, named=named) for work in works}
    return replace(state, work={**state.work, **going_on})


def kill(state: State, ids: Iterable[str]) -> State:
    """Gives up on work at the user's or the agent's request, which leads to a report of its failure."""
    for work in filter(None, map(state.work.get, ids)):
        state = _with(state, replace(work, given_up="It was killed on request. Do not start it again."))
    return state


def consume(state: State, done: Iterable[Work]) -> State:
    """Stops tracking work whose report has been used."""
    for work in done:
        state = replace(
            _without_timers(state, work), work={k: v for k, v in state.work.items() if k != work.id}
        )
    return state


def cancel(state: State, unwanted: list[Work]) -> State:
    """Drops work, and tells its sessions to stop. Each does the same with its own work, so the whole tree ends."""
    return _tell_to_stop(consume(state, unwanted), [work for work in unwanted if not work.report])


def _tell_to_stop(state: State, works: list[Work]) -> State:
    stops = ((messages.cancellation(work), work.caller.origin) for work in works)
    return replace(state, outbox=(*state.outbox, *stops))


def of_task(state: State, task: str) -> list[Work]:
    return [work for work in state.work.values() if work.task == task]


def for_request(state: State, request: str) -> Work | None:
    return next((work for work in state.work.values() if work.began.request == request), None)


def next_event(state: State, work: Work) -> WorkReport | TimerSet | None:
    """Returns the timer or the report of failure that a piece of work needs, whether or not a turn is running."""
    task = work.began.message
    if work.report is None and work.given_up:
        return messages.report(work.id, task.reply_to.chat, task.session_key, work.given_up, failed=True)
    if work.report is None:
        return _timer(state, work, "deadline", work.began.deadline)
    if (
        work.caller.message.queue_mode
        and not work.gathered
        and any(not w.report for w in of_task(state, work.task))
    ):
        return _timer(state, work, "gather", work.report.time + GATHER)
    return None


def _timer(state: State, work: Work, purpose: TimerPurpose, due: datetime) -> TimerSet | None:
    """Returns the timer, unless it is set already."""
    timer = TimerSet(id=f"work:{work.id}:{purpose}", purpose=purpose, work=work.id, due=due)
    return None if timer.id in state.pending else timer


def ready_reports(state: State) -> list[Work]:
    """Returns the work whose reports start the next turn. A caller who takes one answer waits for all of a task's."""
    for work in state.work.values():
        if work.report:
            siblings = of_task(state, work.task)
            if work.gathered or all(sibling.report for sibling in siblings):
                return [sibling for sibling in siblings if sibling.report]
    return []


def call_result(state: State, work: Work) -> ToolFinished | TimerSet | None:
    """Returns the result of the tool call that began this work, or the timer until which the call waits."""
    began = work.began
    if began.wait_until is None:
        return finished(
            state, began.request, "ok", ACCEPTED.format(id=work.id, key=began.message.session_key)
        )
    if work.report:
        answer = work.report.message
        result = finished(state, began.request, "error" if answer.failed else "ok", answer.text)
        return result.model_copy(update={"borrowed": answer.borrowed, "reports": work.id})
    # A turn that waits never keeps another agent's message waiting, so no circle of waits can close.
    if work.waited_out or any(isinstance(queued.message, DelegatedTask) for queued in state.queue):
        return finished(
            state, began.request, "ok", "No reply yet. It will come to you as a message; end your turn."
        )
    return _timer(state, work, "wait", began.wait_until)
