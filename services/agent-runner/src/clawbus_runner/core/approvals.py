"""Folds a tool call's request for the owner's approval, and the answer. No worker is held in between."""

from typing import Literal

from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.grants import Grant
from clawbus_common.events.steering import ApprovalNeeded, Verdict
from clawbus_runner.core.copying import replace
from clawbus_runner.core.replies import remarks
from clawbus_runner.core.state import Approval, State, Turn

REFUSALS = {
    "deny": "The owner refused this command, so it did not run. Do not try to get around that.",
    "expired": "The owner did not answer in time, so this command did not run.",
}


def after_need(state: State, turn: Turn, event: ApprovalNeeded) -> State:
    """Puts the question into the outbox."""
    # One question at a time: a caller may hear only one, and its answer may cover the next call too.
    if turn.question:
        return replace(state, turn=replace(turn, held=(*turn.held, event.request)))
    message = turn.message
    question = ReplyReady(
        id=f"question:{event.code}:{state.head}",
        to=event.ask_at or message.reply_to,
        in_reply_to=() if event.ask_at else (message.id,),
        text=event.question,
        session_key=message.session_key,
        approval=event.code,
    )
    if not (event.ask_at or remarks.is_chat(message)):
        question = remarks.added_to_question(question, turn)
    turn = replace(turn, approvals={**turn.approvals, event.request: Approval(state.head, event)})
    return replace(state, turn=turn, outbox=(*state.outbox, (question, turn.origin)))


def after_verdict(state: State, turn: Turn, verdict: Verdict | Literal["expired"]) -> State:
    """Records the answer to the open question, and releases the calls that waited behind it."""
    question = turn.question
    assert question
    lasting = (question.needed.grant,) if verdict in ("task", "always") else ()
    turn = replace(
        turn,
        approvals={**turn.approvals, question.needed.request: replace(question, verdict=verdict)},
        grants=(*turn.grants, *lasting),
        held=(),
    )
    return replace(
        state, turn=turn, pending={k: v for k, v in state.pending.items() if k != question.timer_id}
    )


def grants_for(turn: Turn, call_id: str) -> tuple[Grant, ...]:
    """Returns what the owner has allowed for this call, and for the whole turn."""
    approval = turn.approvals.get(call_id)
    return (*turn.grants, approval.needed.grant) if approval and approval.verdict == "once" else turn.grants
