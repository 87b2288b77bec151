"""Work that other sessions do for this one: sub-agents, colleagues and the steps of a pipeline.

A task is recorded, posted to the other session, and answered by a report that starts a new turn here.
Nothing waits in between but the state.
"""

from clawbus_runner.core.delegation.pipelines import after_step, continue_pipeline
from clawbus_runner.core.delegation.tracking import (
    after_begin,
    after_report,
    after_timer,
    after_turn,
    call_result,
    caller_of,
    cancel,
    consume,
    for_request,
    hold_if_unfinished,
    kill,
    next_event,
    of_task,
    ready_reports,
)

__all__ = [
    "after_begin",
    "after_report",
    "after_step",
    "after_timer",
    "after_turn",
    "call_result",
    "caller_of",
    "cancel",
    "consume",
    "continue_pipeline",
    "for_request",
    "hold_if_unfinished",
    "kill",
    "next_event",
    "of_task",
    "ready_reports",
]
