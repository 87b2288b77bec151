"""Work that other sessions do for this one. Nothing waits for it but the state."""

from collections.abc import Iterable
from datetime import timedelta

from clawbus_common.events.session import MessageAccepted, ToolFinished
from clawbus_common.events.steering import TimerSet
from clawbus_common.events.work import WorkBegan
from clawbus_runner.core import agent_messages
from clawbus_runner.core.copying import replace
from clawbus_runner.core.state import State, Turn, Waiting, Work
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
    return replace(
        state, pending={k: v for k, v in state.pending.items() if not k.startswith(f"work:{work.id}:")}
    )


def after_begin(state: State, turn: Turn, event: WorkBegan) -> State:
    letter = event.letter
    work = Work(event, turn.task, caller_of(turn))
    children = state.children
    if letter.parent:
        children = {
            **dict(list(children.items())[1 - REMEMBERED_CHILDREN :]),
            work.id: (letter.session_key, event.label),
        }
    return replace(_with(state, work), outbox=(*state.outbox, (letter, turn.origin)), children=children)


def caller_of(turn: Turn) -> Waiting:
    """Who gets the answers of the later turns that this one's work brings about."""
    message = turn.message.model_copy(
        update={"command": None, "pipeline": None, "text": "", "attachments": ()}
    )
    return replace(turn.messages[0], message=message)


def after_report(state: State, waiting: Waiting) -> State:
    """Only the first report of work that is still wanted counts."""
    assert waiting.message.report
    work = state.work.get(waiting.message.report.work)
    if work is None or work.report:
        return state
    state = _with(_without_timers(state, work), replace(work, report=waiting))
    return _tell_to_stop(state, [work]) if work.given_up else state


def after_timer(state: State, timer_id: str) -> State:
    _, work_id, purpose = timer_id.split(":")
    work = state.work[work_id]
    if purpose == "deadline":
        reason = "It did not finish within its time limit (subagents.runTimeoutSeconds), and was stopped."
        return _with(state, replace(work, given_up=reason))
    return _with(
        state, replace(work, gathered=True) if purpose == "gather" else replace(work, waited_out=True)
    )


def kill(state: State, ids: Iterable[str]) -> State:
    for work in filter(None, map(state.work.get, ids)):
        state = _with(state, replace(work, given_up="It was killed on request. Do not start it again."))
    return state


def consume(state: State, done: Iterable[Work]) -> State:
    for work in done:
        state = replace(
            _without_timers(state, work), work={k: v for k, v in state.work.items() if k != work.id}
        )
    return state


def cancel(state: State, unwanted: list[Work]) -> State:
    """Each session that is told to stop does the same with its own work, so the whole tree ends."""
    return _tell_to_stop(consume(state, unwanted), [work for work in unwanted if not work.report])


def _tell_to_stop(state: State, works: list[Work]) -> State:
    stops = ((agent_messages.cancellation(work), work.caller.origin) for work in works)
    return replace(state, outbox=(*state.outbox, *stops))


def of_task(state: State, task: str) -> list[Work]:
    return [work for work in state.work.values() if work.task == task]


def for_request(state: State, request: str) -> Work | None:
    return next((work for work in state.work.values() if work.began.request == request), None)


def upkeep(state: State, work: Work) -> MessageAccepted | TimerSet | None:
    """What a piece of work needs, whether or not a turn is running."""
    letter = work.began.letter
    if work.report is None and work.given_up:
        return agent_messages.report(
            work.id, letter.reply_to.chat, letter.session_key, work.given_up, failed=True
        )
    if work.report is None:
        return _timer(state, TimerSet(id=f"work:{work.id}:deadline", due=work.began.deadline))
    if (
        work.caller.message.queue_mode
        and not work.gathered
        and any(not w.report for w in of_task(state, work.task))
    ):
        return _timer(state, TimerSet(id=f"work:{work.id}:gather", due=work.report.time + GATHER))
    return None


def _timer(state: State, timer: TimerSet) -> TimerSet | None:
    return None if timer.id in state.pending else timer


def ready_reports(state: State) -> list[Work]:
    """The reports for the next turn. A caller who takes one answer gains nothing from a part of them."""
    for work in state.work.values():
        if work.report:
            siblings = of_task(state, work.task)
            if work.gathered or all(sibling.report for sibling in siblings):
                return [sibling for sibling in siblings if sibling.report]
    return []


def call_result(state: State, work: Work) -> ToolFinished | TimerSet | None:
    """How the call that began this work ends, once it does."""
    began = work.began
    if began.wait_until is None:
        return finished(state, began.request, "ok", ACCEPTED.format(id=work.id, key=began.letter.session_key))
    if work.report:
        answer = work.report.message
        assert answer.report
        result = finished(state, began.request, "error" if answer.report.failed else "ok", answer.text)
        return result.model_copy(update={"borrowed": answer.borrowed, "reports": work.id})
    # A turn that waits never keeps another agent's message waiting, so no circle of waits can close.
    if work.waited_out or any(waiting.message.delegation for waiting in state.queue):
        return finished(
            state, began.request, "ok", "No reply yet. It will come to you as a message; end your turn."
        )
    return _timer(state, TimerSet(id=f"work:{work.id}:wait", due=began.wait_until))
