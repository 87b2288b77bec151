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
        in_reply_to=event.in_reply_to if event.ask_at else (message.id,),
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
    turn = replace(
        turn,
        approvals={**turn.approvals, question.needed.request: replace(question, verdict=verdict)},
        held=(),
    )
    return replace(
        state, turn=turn, pending={k: v for k, v in state.pending.items() if k != question.timer_id}
    )


def parts_of(grant: Grant, *, shared: bool) -> tuple[Grant | None, Grant | None]:
    """Splits a grant into its places, which any call may use, and the rest, which keeps the prefix."""
    if not shared:
        return None, grant
    places = Grant(folders=grant.folders, files=grant.files, hosts=grant.hosts)
    rest = grant.model_copy(update={"folders": (), "files": (), "hosts": ()})
    return None if places == Grant() else places, None if rest == Grant(prefix=grant.prefix) else rest


def meaning_of(verdict: Verdict, needed: ApprovalNeeded) -> Verdict:
    """Returns `task` or `once` for a plain yes that comes to the same."""
    places, rest = parts_of(needed.grant, shared=needed.shared)
    if verdict != "yes" or (places and rest):
        return verdict
    return "task" if places else "once"


def grant_for_task(needed: ApprovalNeeded, verdict: Verdict) -> Grant | None:
    """Returns what a verdict grants to the whole task."""
    if verdict in ("task", "always"):
        return needed.grant.model_copy(update={"prefix": ""}) if needed.shared else needed.grant
    return parts_of(needed.grant, shared=needed.shared)[0] if verdict == "yes" else None


def saved_grants(grant: Grant, *, shared: bool) -> list[Grant]:
    """Returns what `always` saves. No later command should get secrets or the whole network unseen."""
    return [part for part in parts_of(grant, shared=shared) if part]


def grant_for_call(turn: Turn, call_id: str) -> tuple[Grant, ...]:
    """Returns what the owner has allowed for this call alone."""
    if not (approval := turn.approvals.get(call_id)):
        return ()
    needed = approval.needed
    if approval.verdict == "once":
        return (needed.grant,)
    rest = parts_of(needed.grant, shared=needed.shared)[1]
    return (rest,) if rest and approval.verdict == "yes" else ()
