"""Builds the messages that sessions send each other: tasks, reports and cancellations."""

from collections.abc import Sequence
from typing import Any

from clawbus_common.access import session_keys
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Sender
from clawbus_common.events.channel import AGENT_CHANNEL, TurnOptions
from clawbus_common.events.messages import (
    Cancellation,
    DelegatedTask,
    Delegation,
    InputMessage,
    WorkKind,
    WorkReport,
    delegation_of,
)
from clawbus_common.events.session import TurnEnded
from clawbus_runner.core import tokens
from clawbus_runner.core.state import Turn, Work

LONGEST_REPORT = 8000
FILES_HEADING = "[Clawbus] These files came with it, at paths that you can open:"


def file_list(paths: Sequence[str]) -> str:
    """Returns the paragraph at the end of a task or a report that names its files."""
    return "".join((f"\n\n{FILES_HEADING}", *(f"\n- {path}" for path in paths))) if paths else ""


def with_files(task: DelegatedTask, paths: Sequence[str], *, wants_results: bool = True) -> DelegatedTask:
    """Returns a task that names these files of its recipient's, and asks for files back."""
    options = task.options.model_copy(update={"wants_results": wants_results})
    return task.model_copy(
        update={"text": task.text + file_list(paths), "files": tuple(paths), "options": options}
    )


def work_id(turn: Turn, request: str) -> str:
    """Derives an id that is the same after a crash, so that asking again starts nothing twice."""
    return subjects.token(f"{turn.message.session_key} {turn.origin.cause} {request}")[:12]


def fork_behind(message: InputMessage) -> str | None:
    """Returns the fork that a message's turn works for: its own session, or one that delegated or scheduled it."""
    occasion, delegation = message.options.occasion, delegation_of(message)
    keys = (message.session_key, occasion.chat.chat if occasion and occasion.chat else "")
    return next(filter(session_keys.is_fork, keys), delegation.fork if delegation else None)


def task_message(
    turn: Turn, request: str, kind: WorkKind, to: str, text: str, models: Sequence[str] = (), **details: Any
) -> DelegatedTask:
    """Builds the task that a tool call or a pipeline's step hands to the session `to`."""
    message, work = turn.message, work_id(turn, request)
    above = delegation_of(message)
    running = (message.pipeline.name,) if message.pipeline else ()
    delegation = Delegation(
        kind=kind,
        depth=above.depth + 1 if above else 1,
        root_chat=above.root_chat if above else message.reply_to,
        root_message=above.root_message if above else message.id,
        pipelines=(*above.pipelines, *running) if above else running,
        fork=fork_behind(message),
    )
    is_colleague = kind == "colleague"
    return DelegatedTask(
        id=work,
        session_key=to,
        agent_id=session_keys.split(to)[0] or message.agent_id,
        reply_to=Address(channel=AGENT_CHANNEL, account=work, chat=message.session_key),
        sender=Sender(id=message.agent_id),
        heading=f"{message.heading.partition(',')[0]}, from the agent {message.agent_id}",
        text=text,
        options=TurnOptions(model=next(iter(models), None), fallbacks=tuple(models[1:]), unattended=True),
        delegation=delegation,
        parent=None if is_colleague else message.session_key,
        borrowed=(subjects.session(message.session_key),) if is_colleague else (),
        **details,
    )


def report(
    work: str, parent_key: str, child_key: str, text: str, *, failed: bool, whole: bool = False
) -> WorkReport:
    """Builds the report on a piece of work. Unless it is to be `whole`, a long one is cut."""
    agent_id = session_keys.split(child_key)[0] or ""
    return WorkReport(
        id=f"report:{work}",
        session_key=parent_key,
        agent_id=session_keys.split(parent_key)[0] or "",
        reply_to=Address(channel=AGENT_CHANNEL, account=work, chat=child_key),
        sender=Sender(id=agent_id),
        heading=f"{'Failure' if failed else 'Result'} of work {work}, from the agent {agent_id}, unseen by the user",
        text=text if whole else tokens.shorten(text, LONGEST_REPORT),
        work=work,
        failed=failed,
        borrowed=(subjects.session(child_key),),
    )


def report_in(ended: TurnEnded, asked: InputMessage | None) -> WorkReport:
    """Turns a reply to another session into its report. A pipeline passes its work on uncut."""
    reply = ended.reply
    whole = isinstance(asked, DelegatedTask) and bool(asked.delegation.pipelines)
    made = report(
        reply.to.account,
        reply.to.chat,
        reply.session_key or "",
        reply.text,
        failed=bool(reply.failure),
        whole=whole,
    )
    # A file of a shared project has the same path for both, which the report may give already.
    unmentioned = [path for path in ended.handed_over if whole or path not in made.text]
    details = {
        "text": made.text + file_list(unmentioned),
        "are_named": ended.are_named,
        "files": ended.handed_over,
        "commands": ended.commands,
        "borrowed": (*made.borrowed, *reply.borrowed),
    }
    return made.model_copy(update=details)


def cancellation(work: Work) -> Cancellation:
    task = work.began.message
    return Cancellation(
        id=f"cancel:{task.id}",
        session_key=task.session_key,
        agent_id=task.agent_id,
        reply_to=task.reply_to,
        sender=task.sender,
        heading=task.heading,
        text="/stop",
        command="stop",
        cancels=task.id,
    )
