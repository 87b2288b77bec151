"""Gets what a model writes beside its tool calls, its remarks, to the person.

A chat is sent each remark at once. A caller who takes one answer gets them as a part of that answer.
"""

import json
from collections.abc import Iterable

from clawbus_common.events.channel import Remarks, ReplyReady
from clawbus_common.events.messages import InputMessage, delegation_of
from clawbus_common.events.session import ModelResponded, ToolCall, ToolFinished
from clawbus_common.events.steering import ReplyRequested
from clawbus_common.text.media_lines import split_media
from clawbus_common.text.silence import worth_saying
from clawbus_runner.core.copying import replace
from clawbus_runner.core.replies.narration import is_narration, is_short, outlasts_the_work
from clawbus_runner.core.state import Turn
from clawbus_runner.core.tool_order import WRITERS

SENDING_TOOL = "message"
# Their results only confirm, so a model may have said all that it had to before it called them.
CLOSING_TOOLS = frozenset({*WRITERS, SENDING_TOOL})
LONGEST_SIGN_OFF = 100
"""Characters beside a marker of silence, as in "HEARTBEAT_OK All is well."."""


def words_in(response: ModelResponded) -> str:
    """Returns what a response says to the person: its text without `MEDIA:` lines and markers of silence."""
    return worth_saying(split_media(response.text).text)


def wanted_by(message: InputMessage) -> Remarks:
    """Returns which remarks the sender gets. Narration would only clutter a script's or a schedule's result."""
    options = message.options
    is_followed = (options.live or message.queue_mode) and not options.occasion
    return "substance" if options.remarks == "all" and not is_followed else options.remarks


def is_chat(message: InputMessage) -> bool:
    """Whether its sender can be written to at any time."""
    return message.queue_mode is not None and wanted_by(message) == "all"


def remark_in(turn: Turn, response: ModelResponded) -> str:
    """Returns what the person is to get of a step that calls tools, if anything."""
    if not response.calls:
        return ""
    text, wanted = words_in(response).strip(), wanted_by(turn.message)
    if not text or wanted == "none" or (wanted != "all" and is_narration(text)):
        return ""
    # A pipeline publishes what its steps answer.
    delegation = delegation_of(turn.message)
    in_pipeline = wanted == "substance" and delegation and delegation.pipelines
    return "" if text in (*turn.said, *turn.unsaid) or (in_pipeline and _is_working_note(response)) else text


def _is_working_note(step: ModelResponded) -> bool:
    """Whether the text is a few words before a look-up, such as "No news in the first feed"."""
    return is_short(step.text.strip()) and any(call.name not in CLOSING_TOOLS for call in step.calls)


def after_response(turn: Turn, response: ModelResponded) -> Turn:
    """Notes the response's remark as unsent."""
    if text := remark_in(turn, response):
        notes = (text,) if _is_working_note(response) else ()
        return replace(turn, unsaid=(*turn.unsaid, text), working_notes=(*turn.working_notes, *notes))
    # A schedule that ends in silence has nothing to report, so its working notes are no news either.
    if (
        turn.message.options.occasion
        and not response.calls
        and worth_saying(response.text, LONGEST_SIGN_OFF) == ""
    ):
        return replace(turn, unsaid=tuple(text for text in turn.unsaid if text not in turn.working_notes))
    return turn


def after_result(turn: Turn, call: ToolCall, result: ToolFinished) -> Turn:
    """Notes what the `message` tool has sent, so that it is not sent again."""
    if result.outcome != "ok" or (text := _sent_by(call, turn)) is None:
        return turn
    # Any other caller reads elsewhere than where the tool wrote, and still gets the remark.
    if not (is_chat(turn.message) or turn.message.options.occasion):
        return replace(turn, said=(*turn.said, ""))
    return replace(turn, said=(*turn.said, text), unsaid=tuple(each for each in turn.unsaid if each != text))


def after_sending(turn: Turn) -> Turn:
    return replace(turn, unsaid=(), said=(*turn.said, *turn.unsaid))


def _sent_by(call: ToolCall, turn: Turn) -> str | None:
    """Returns the text of a call that writes to the person whom the turn answers."""
    if call.name != SENDING_TOOL:
        return None
    given = json.loads(call.arguments)
    target = str(given.get("target") or given.get("to") or "").rpartition(":")[2]
    text = given.get("message") or given.get("text") or given.get("caption") or ""
    return str(text).strip() if target in ("", turn.message.reply_to.chat) else None


def not_said_yet(turn: Turn, answer: str) -> str:
    """Returns the answer without what it repeats, at its start, of what the chat has been sent."""
    for text in filter(None, turn.said if is_chat(turn.message) else ()):
        if f"{answer.strip()}\n".startswith(f"{text}\n"):
            answer = answer.strip()[len(text) :].lstrip()
    return answer


def due(turn: Turn) -> ReplyRequested | None:
    """Returns the remarks to send now. In a group, narration waits, since the agent may yet keep silent."""
    if not (turn.unsaid and is_chat(turn.message)):
        return None
    done = {result.request for result in turn.results}
    open_calls = (call for call in (turn.response.calls if turn.response else ()) if call.id not in done)
    if any(_sent_by(call, turn) in turn.unsaid for call in open_calls):
        return None
    quiet = all(map(is_narration, turn.unsaid))
    if quiet and turn.origin.audience and turn.origin.audience.kind == "group":
        return None
    reply = ReplyReady(
        id=f"remark:{turn.origin.cause}:{turn.id}.s{turn.requests}",
        to=turn.message.reply_to,
        in_reply_to=(),
        text=joined(turn.unsaid),
        session_key=turn.message.session_key,
        remarks=turn.unsaid,
        quiet=quiet,
    )
    return ReplyRequested(id=reply.id, reply=reply)


def added_to(reply: ReplyReady, turn: Turn) -> ReplyReady:
    """Adds to the turn's last reply the remarks that have not been sent and that it does not repeat."""
    if not turn.unsaid:
        return reply
    ends_badly = bool(reply.failure) or (not reply.text and is_chat(turn.message))
    remarks = tuple(
        text
        for text in turn.unsaid
        if f"\n{text}\n" not in f"\n{reply.text}\n" and not (ends_badly and is_narration(text))
    )
    parts = (reply.text, *remarks) if wanted_by(turn.message) == "after" else (*remarks, reply.text)
    return reply.model_copy(update={"text": joined(parts), "remarks": remarks})


def added_to_question(question: ReplyReady, turn: Turn) -> ReplyReady:
    """Adds the unsent remarks to a request for approval that is its caller's one answer."""
    text = joined(turn.unsaid)
    # An open fence or tag in front could hide the command that the owner is asked about.
    may_hide = any(mark in text for mark in ("```", "~~~", "<", "$$"))
    parts = (question.text, text) if may_hide else (text, question.text)
    return question.model_copy(update={"text": joined(parts), "remarks": turn.unsaid})


def held_over(turn: Turn, reply: ReplyReady) -> tuple[str, ...]:
    """Returns what the task's later answer keeps of a held reply. A mere "I have asked" is stale by then."""
    own = "" if reply.failure else reply.without(reply.remarks).strip()
    kept = turn.unsaid if reply.failure else reply.remarks
    return (*kept, own) if outlasts_the_work(own) and wanted_by(turn.message) != "none" else kept


def has_said_it_all(turn: Turn, step: ModelResponded, results: Iterable[ToolFinished]) -> bool:
    """Whether the person has had their answer in this step, so that the model may have nothing to add."""
    if not all(result.name in CLOSING_TOOLS and result.outcome == "ok" for result in results):
        return False
    text = words_in(step).strip()
    has_written = text in (*turn.said, *turn.unsaid) and not is_narration(text)
    return (
        has_written
        or bool(split_media(step.text).paths)
        or any(_sent_by(call, turn) is not None for call in step.calls)
    )


def joined(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, paragraphs))
