"""The messages that sessions send each other."""

from collections.abc import Sequence
from typing import Any

from clawbus_common.access import session_keys
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Sender
from clawbus_common.events.channel import AGENT_CHANNEL, ReplyReady, TurnOptions
from clawbus_common.events.session import Delegation, MessageAccepted, Report, WorkKind
from clawbus_runner.core import tokens
from clawbus_runner.core.state import Turn, Work

LONGEST_REPORT = 8000


def work_id(turn: Turn, request: str) -> str:
    """The same after a crash, so that asking again starts nothing twice."""
    return subjects.token(f"{turn.message.session_key} {turn.origin.cause} {request}")[:12]


def fork_behind(message: MessageAccepted) -> str | None:
    """The fork for which a message's turn works: its own session, or the one that hired or scheduled it."""
    occasion = message.options.occasion
    keys = (message.session_key, occasion.chat.chat if occasion and occasion.chat else "")
    return next(filter(session_keys.is_fork, keys), message.delegation.fork if message.delegation else None)


def task_letter(
    turn: Turn, request: str, kind: WorkKind, to: str, text: str, models: Sequence[str] = (), **details: Any
) -> MessageAccepted:
    message, work = turn.message, work_id(turn, request)
    above = message.delegation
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
    return MessageAccepted(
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
) -> MessageAccepted:
    agent_id = session_keys.split(child_key)[0] or ""
    return MessageAccepted(
        id=f"report:{work}",
        session_key=parent_key,
        agent_id=session_keys.split(parent_key)[0] or "",
        reply_to=Address(channel=AGENT_CHANNEL, account=work, chat=child_key),
        sender=Sender(id=agent_id),
        heading=f"{'Failure' if failed else 'Result'} of work {work}, from the agent {agent_id}, unseen by the user",
        text=text if whole else tokens.shorten(text, LONGEST_REPORT),
        report=Report(work=work, failed=failed),
        borrowed=(subjects.session(child_key),),
    )


def report_in(reply: ReplyReady, asked: MessageAccepted | None) -> MessageAccepted:
    """What a reply becomes when its caller is another session. A pipeline passes its work on uncut."""
    whole = bool(asked and asked.delegation and asked.delegation.pipelines)
    letter = report(
        reply.to.account,
        reply.to.chat,
        reply.session_key or "",
        reply.text,
        failed=bool(reply.failure),
        whole=whole,
    )
    return letter.model_copy(update={"borrowed": (*letter.borrowed, *reply.borrowed)})


def cancellation(work: Work) -> MessageAccepted:
    letter = work.began.letter
    return MessageAccepted(
        id=f"cancel:{letter.id}",
        session_key=letter.session_key,
        agent_id=letter.agent_id,
        reply_to=letter.reply_to,
        sender=letter.sender,
        heading=letter.heading,
        text="/stop",
        command="stop",
        cancels=letter.id,
    )
