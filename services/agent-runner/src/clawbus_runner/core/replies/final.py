"""Makes the event that ends a turn, with its reply."""

from clawbus_common.events.channel import Failure, ReplyReady
from clawbus_common.events.messages import CommandExit
from clawbus_common.events.session import ModelResponded, TurnEnded
from clawbus_common.text.i18n import translate
from clawbus_common.text.media_lines import split_media
from clawbus_common.text.silence import INVISIBLE
from clawbus_runner.core import history
from clawbus_runner.core.replies import remarks
from clawbus_runner.core.state import State, Turn


def end_turn(turn: Turn, text: str, failure: Failure | None = None, *, set_aside: bool = False) -> TurnEnded:
    """Ends the turn with this text, and with any remarks that the person has not had yet."""
    message = turn.message
    # Only a chat, which shows that the agent is typing, follows a turn that a command's end began.
    is_unasked = isinstance(message, CommandExit) and message.queue_mode is None
    reply = ReplyReady(
        id=f"reply:{turn.latest_id}",
        to=message.reply_to,
        in_reply_to=() if is_unasked else tuple(queued.message.id for queued in turn.messages),
        text=text,
        failure=failure,
        session_key=message.session_key,
        model=turn.response.model if turn.response else None,
        usage=turn.usage,
        borrowed=turn.progress.sources,
    )
    return TurnEnded(id=f"{turn.id}.reply", reply=remarks.added_to(reply, turn), set_aside=set_aside)


def answer(state: State, turn: Turn, response: ModelResponded) -> TurnEnded:
    """Ends the turn with the model's last response, or with silence where that is allowed."""
    message = turn.message
    text, occasion = said_in(response), message.options.occasion
    # How many words a marker silences is the heartbeat's own setting, so the router needs the marker.
    if occasion and occasion.kind == "heartbeat" and not is_blank(response):
        text = split_media(response.text).text
    text = remarks.not_said_yet(turn, text)
    if text and response.cut_short:
        text += "\n\n" + translate(message.language, "[Cut off at the model's maxTokens.]")
    in_group = state.audience and state.audience.kind == "group"
    follows_an_answer = (remarks.is_chat(message) and turn.reports) or isinstance(message, CommandExit)
    if not (text or in_group or occasion or follows_an_answer or turn.said or turn.unsaid or turn.named):
        text = translate(message.language, "(Nothing to add.)")
    return with_notices(state, turn, end_turn(turn, text))


def with_notices(state: State, turn: Turn, ended: TurnEnded) -> TurnEnded:
    """Puts in front which attachments could not be read, since a model may leave that out."""
    notices = [note.notice for note in history.attachment_notes(state.history, turn.number) if note.notice]
    if not notices:
        return ended
    text = remarks.joined((*notices, ended.reply.text))
    return ended.model_copy(update={"reply": ended.reply.model_copy(update={"text": text})})


def is_blank(response: ModelResponded) -> bool:
    """Whether a response has neither visible text nor a tool call."""
    return not (response.calls or response.text.translate(INVISIBLE).strip())


def said_in(response: ModelResponded) -> str:
    """Returns a response's text, or nothing if it is blank or a marker of silence."""
    return "" if is_blank(response) else remarks.words_in(response)
