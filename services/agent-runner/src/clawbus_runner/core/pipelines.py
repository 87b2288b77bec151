"""A turn in which code, and no model, decides who works next."""

import re
from datetime import timedelta

from clawbus_common.access.session_keys import key_for
from clawbus_common.events.session import MessageAccepted, Pipeline
from clawbus_common.events.work import StepFinished, WorkBegan
from clawbus_common.text.slash_commands import argument_of
from clawbus_runner.core import agent_messages, delegation, history
from clawbus_runner.core.copying import replace
from clawbus_runner.core.state import PipelineRun, State, Turn
from clawbus_runner.texts import TEXTS

# Anything but a clear yes sends the work back: nothing unchecked may pass as checked.
APPROVAL = re.compile(
    r"\W*(?:(?:(?i:APPROVED|LGTM)|PASS(?:ED)?|(?:审核)?通过|批准)[*_ ]*(?:$|[\r\n.。!！,，:：;；(（✅✔👍—–-])"
    r"|APPROVED[*_ ]+(?:[A-Z][a-z]|[\u4e00-\u9fff]))"
)


def next_step(state: State, turn: Turn, plan: Pipeline) -> WorkBegan | StepFinished | None:
    progress = turn.progress
    request = f"{turn.id}.p{progress.runs}"
    if work := delegation.for_request(state, request):
        return StepFinished(work=work.id) if work.report else None
    step = plan.steps[progress.step]
    message = turn.messages[0].message
    task = argument_of(argument_of(message.text)) if message.command == "pipeline" else message.text
    attached = (note.text for note in history.attachment_notes(state.history, turn.number))
    parts = [step.prompt, f"## The task\n\n{task}", *attached]
    if progress.draft:
        parts.append(f"## The work so far\n\n{progress.draft}")
    if step.most_returns is not None:
        parts.append(TEXTS["review"])
    elif progress.objections:
        parts.append(f"## The reviewer sent it back\n\n{progress.objections}")
    # A step keeps its session, so an agent that gets its work back remembers what it did.
    session = key_for(
        step.agent_id, f"subagent:{agent_messages.work_id(turn, f'{turn.id} step {progress.step}')}"
    )
    letter = agent_messages.task_letter(turn, request, "subagent", session, "\n\n".join(filter(None, parts)))
    return WorkBegan(
        request=request,
        letter=letter.model_copy(update={"borrowed": progress.sources}),
        label=f"{plan.name}, step {progress.step + 1}",
        deadline=state.now + timedelta(seconds=plan.step_seconds),
    )


def as_sent(turn: Turn, letter: MessageAccepted) -> MessageAccepted:
    """A review's verdict has to stand first, so what its agent wrote on the way follows it."""
    plan, step = turn.message.pipeline, turn.progress.step
    if not plan or step >= len(plan.steps) or plan.steps[step].most_returns is None:
        return letter
    return letter.model_copy(update={"options": letter.options.model_copy(update={"remarks": "after"})})


def after_step(state: State, turn: Turn, event: StepFinished) -> State:
    work, plan = state.work[event.work], turn.message.pipeline
    assert plan and work.report and work.report.message.report
    progress = _advance(plan, turn.progress, work.report.message.text, work.report.message.report.failed)
    progress = replace(
        progress, sources=tuple(dict.fromkeys((*progress.sources, *work.report.message.borrowed)))
    )
    return replace(delegation.consume(state, [work]), turn=replace(turn, progress=progress))


def _advance(plan: Pipeline, progress: PipelineRun, text: str, failed: bool) -> PipelineRun:
    index, step = progress.step, plan.steps[progress.step]
    progress = replace(progress, runs=progress.runs + 1, objections="")
    place = f"The pipeline {plan.name} stopped at step {index + 1} ({step.agent_id})"
    if failed:
        return replace(progress, failure=f"{place}: {text}")
    if step.most_returns is None:
        return replace(progress, step=index + 1, draft=text)
    if APPROVAL.match(text):
        return replace(progress, step=index + 1)
    if progress.returns.count(index) >= step.most_returns:
        reason = f"{place}: the work was sent back {step.most_returns} times, and is still not approved."
        return replace(progress, failure=f"{reason}\n\n{text}\n\nThe last version:\n\n{progress.draft}")
    author = max(earlier for earlier in range(index) if plan.steps[earlier].most_returns is None)
    return replace(progress, step=author, objections=text, returns=(*progress.returns, index))
