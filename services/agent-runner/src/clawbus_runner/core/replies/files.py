"""Gets the files that a model names in `MEDIA:` lines into the turn's reply."""

from clawbus_common.events.channel import TASK_CHANNEL
from clawbus_common.events.files import FilesRequested
from clawbus_common.events.messages import RerunMessage
from clawbus_common.events.session import ModelResponded, TurnEnded
from clawbus_common.text.media_lines import split_media
from clawbus_runner.core.copying import replace
from clawbus_runner.core.replies.remarks import joined
from clawbus_runner.core.state import State, Turn


def after_response(turn: Turn, response: ModelResponded) -> Turn:
    """Notes the paths. Those beside a tool call wait too, since that call may be what makes the file."""
    paths = split_media(response.text).paths
    return replace(turn, named=tuple(dict.fromkeys((*turn.named, *paths)))) if paths else turn


def with_files(state: State, turn: Turn, ended: TurnEnded) -> TurnEnded | FilesRequested | None:
    """Returns the turn's end with its files, or the request for them, or None while that is open."""
    message = turn.message
    named = turn.progress.named if message.pipeline else turn.named
    takes_unnamed = message.options.wants_results or message.reply_to.channel == TASK_CHANNEL
    paths = named or (turn.progress.files if takes_unnamed else ())
    may_have_results = message.options.wants_results and (turn.steps > 1 or turn.reports)
    if (
        not (paths or may_have_results)
        or ended.held
        or ended.reply.failure
        or isinstance(message, RerunMessage)
    ):
        return ended
    if turn.collected is None:
        as_voice = bool(turn.response and split_media(turn.response.text).as_voice)
        request = FilesRequested(id=f"{turn.id}.files", paths=paths, as_voice=as_voice)
        return None if request.id in state.pending else request
    collected = turn.collected
    text = joined((ended.reply.text, *collected.receipts, *collected.unsent))
    reply = ended.reply.model_copy(
        update={"text": text, "files": collected.files, "unsent": collected.unsent}
    )
    are_named = bool(named and collected.handed_over)
    return ended.model_copy(
        update={"reply": reply, "handed_over": collected.handed_over, "are_named": are_named}
    )
