"""Runs a pipeline: a turn in which code, and no model, decides which agent works next."""

import re
from collections.abc import Sequence
from datetime import timedelta

from clawbus_common.access.handovers import received_name
from clawbus_common.access.session_keys import key_for
from clawbus_common.events.history import NoteAdded
from clawbus_common.events.messages import DelegatedTask, Pipeline, WorkReport
from clawbus_common.events.session import TurnEnded
from clawbus_common.events.work import StepFinished, WorkBegan
from clawbus_common.text.i18n import translate
from clawbus_common.text.slash_commands import argument_of
from clawbus_runner.core import history
from clawbus_runner.core.copying import replace
from clawbus_runner.core.delegation import messages, tracking
from clawbus_runner.core.replies.final import end_turn, with_notices
from clawbus_runner.core.state import PipelineRun, State, Turn
from clawbus_runner.texts import TEXTS

# Anything but a clear yes sends the work back: nothing unchecked may pass as checked.
APPROVAL = re.compile(
    r"\W*(?:(?:(?i:APPROVED|LGTM)|PASS(?:ED)?|(?:审核)?通过|批准)[*_ ]*(?:$|[\r\n.。!！,，:：;；(（✅✔👍—–-])"
    r"|APPROVED[*_ ]+(?:[A-Z][a-z]|[\u4e00-\u9fff]))"
)


def continue_pipeline(
    state: State, turn: Turn, plan: Pipeline
) -> WorkBegan | StepFinished | NoteAdded | TurnEnded | None:
    """Runs the next step. After the last, it notes the result in the history and ends the turn with it."""
    progress = turn.progress
    if progress.failure:
        return end_turn(turn, progress.failure, "limit")
    if progress.step < len(plan.steps):
        return _next_step(state, turn, plan)
    result = progress.draft + messages.file_list(progress.files)
    note = NoteAdded(
        kind="pipeline",
        text=f"[Clawbus] The pipeline {plan.name} answered that:\n\n{result}",
        borrowed=progress.sources,
    )
    last = state.history[-1].event
    is_noted = isinstance(last, NoteAdded) and last.kind == note.kind
    return with_notices(state, turn, end_turn(turn, progress.draft)) if is_noted else note


def _next_step(state: State, turn: Turn, plan: Pipeline) -> WorkBegan | StepFinished | None:
    progress = turn.progress
    request = f"{turn.id}.p{progress.runs}"
    if work := tracking.for_request(state, request):
        return StepFinished(work=work.id) if work.report else None
    step = plan.steps[progress.step]
    message = turn.messages[0].message
    task = argument_of(argument_of(message.text)) if message.command == "pipeline" else message.text
    if isinstance(message, DelegatedTask):
        task = task.removesuffix(messages.file_list(message.files))
    attached = (note.text for note in history.attachment_notes(state.history, turn.number))
    parts = [step.prompt, f"## The task\n\n{task}", *attached]
    if progress.draft:
        parts.append(f"## The work so far\n\n{progress.draft}")
    if step.most_returns is not None:
        parts.append(TEXTS["review"])
    elif progress.objections:
        parts.append(f"## The reviewer sent it back\n\n{progress.objections}")
    # A step keeps its session, so an agent that gets its work back remembers what it did.
    session = key_for(step.agent_id, f"subagent:{messages.work_id(turn, f'{turn.id} step {progress.step}')}")
    made = messages.task_message(turn, request, "subagent", session, "\n\n".join(filter(None, parts)))
    return WorkBegan(
        request=request,
        message=made.model_copy(update={"borrowed": progress.sources}),
        label=f"{plan.name}, step {progress.step + 1}",
        deadline=state.now + timedelta(seconds=plan.step_seconds),
    )


def files_for_step(state: State, turn: Turn) -> tuple[str, ...]:
    """Returns the files that the next step gets: the task's, the draft's and the reviewer's."""
    message, progress = turn.messages[0].message, turn.progress
    given = message.files if isinstance(message, DelegatedTask) else ()
    attached = (path for note in history.attachment_notes(state.history, turn.number) for path in note.saved)
    return tuple(dict.fromkeys((*given, *attached, *progress.files, *progress.objection_files)))


def as_sent(turn: Turn, task: DelegatedTask, paths: Sequence[str]) -> DelegatedTask:
    """Names a step's files, and asks a review to put its remarks last, since its verdict has to stand first."""
    plan, step = turn.message.pipeline, turn.progress.step
    if not plan or step >= len(plan.steps) or plan.steps[step].most_returns is None:
        return messages.with_files(task, paths)
    task = messages.with_files(task, paths, wants_results=False)
    return task.model_copy(update={"options": task.options.model_copy(update={"remarks": "after"})})


def after_step(state: State, turn: Turn, event: StepFinished) -> State:
    """Takes the report of the current step, and moves the pipeline on, back or to its failure."""
    work, plan = state.work[event.work], turn.message.pipeline
    assert plan and work.report
    progress = _advance(plan, turn.progress, work.report.message, turn.message.language)
    progress = replace(
        progress, sources=tuple(dict.fromkeys((*progress.sources, *work.report.message.borrowed)))
    )
    return replace(tracking.consume(state, [work]), turn=replace(turn, progress=progress))


def _with_files_of(report: WorkReport, progress: PipelineRun) -> PipelineRun:
    """Adds a step's files to the draft's, each in the place of an earlier one with its name."""
    latest = {received_name(path): path for path in (*progress.files, *report.files)}
    chosen = set(map(received_name, (*progress.named, *(report.files if report.are_named else ()))))
    named = tuple(path for name, path in latest.items() if name in chosen)
    return replace(progress, files=tuple(latest.values()), named=named)


def _advance(plan: Pipeline, progress: PipelineRun, report: WorkReport, language: str) -> PipelineRun:
    index, step = progress.step, plan.steps[progress.step]
    text = report.text.removesuffix(messages.file_list(report.files))
    progress = replace(progress, runs=progress.runs + 1, objections="", objection_files=())
    if report.failed:
        reason = text
    elif step.most_returns is None:
        return replace(_with_files_of(report, progress), step=index + 1, draft=text)
    elif APPROVAL.match(text):
        return replace(progress, step=index + 1)
    elif progress.returns.count(index) < step.most_returns:
        author = max(earlier for earlier in range(index) if plan.steps[earlier].most_returns is None)
        return replace(
            progress,
            step=author,
            objections=text,
            objection_files=report.files,
            returns=(*progress.returns, index),
        )
    else:
        reason = translate(
            language,
            "the work was sent back {times} times, and is still not approved.\n\n{objections}\n\n"
            "The last version:\n\n{draft}",
            times=step.most_returns,
            objections=text,
            draft=progress.draft,
        )
    failure = translate(
        language,
        "The pipeline {name} stopped at step {number} ({agent}): {reason}",
        name=plan.name,
        number=index + 1,
        agent=step.agent_id,
        reason=reason,
    )
    return replace(progress, failure=failure)
