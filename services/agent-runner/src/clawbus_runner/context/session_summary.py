"""Leaves a short, dated note of a conversation that has ended. No model is called for it."""

import asyncio
import logging

from clawbus_common.access.audiences import summary_name
from clawbus_common.events.history import Compacted
from clawbus_common.events.messages import MessageAccepted
from clawbus_common.events.session import ModelResponded
from clawbus_common.home.files import FileRefused
from clawbus_common.text.silence import worth_saying
from clawbus_runner.context.turn_context import TurnContext
from clawbus_runner.core import tokens
from clawbus_runner.core.history import History
from clawbus_runner.core.replies.narration import is_narration

logger = logging.getLogger(__name__)

FIRST_LINES, LAST_LINES = 2, 10
LINE_CHARACTERS = 240
SUMMARY_TOKENS = 800


async def write_summary(context: TurnContext, history: History) -> None:
    """Writes a conversation's summary into the workspace.

    Writing it twice leaves one file, since the name comes from the conversation's place in the log.
    """
    answered = any(isinstance(entry.event, ModelResponded | Compacted) for entry in history)
    if not answered or not context.config.memory_search(context.scope.agent).enabled:
        return
    key = context.scope.session_key
    day = f"{context.state.last_response.astimezone(context.config.timezone):%Y-%m-%d}"
    earlier = [
        tokens.shorten(e.event.text.partition("\n\n")[2], SUMMARY_TOKENS)
        for e in history
        if isinstance(e.event, Compacted) and not e.borrowed
    ]
    text = "\n\n".join([f"# {day}: {key}", *earlier, "\n".join(_excerpts(history))]).strip() + "\n"
    name = summary_name(key, f"{day}-{history[0].seq}")
    try:
        await asyncio.to_thread(context.folders.update, name, lambda _: text.encode())
    except FileRefused as error:
        logger.warning("No summary was written for a session of %s: %s", context.scope.agent.id, error)


def _excerpts(history: History) -> list[str]:
    lines = []
    for entry in history:
        event = entry.event
        # Borrowed text must stay where erasing its source can reach it.
        if isinstance(event, MessageAccepted) and not event.borrowed:
            lines.append(f"- Asked: {_one_line(event.text)}")
        elif isinstance(event, ModelResponded) and not (event.calls and is_narration(event.text)):
            lines += [f"- Answered: {_one_line(text)}"] if (text := worth_saying(event.text)) else []
    if (left_out := len(lines) - FIRST_LINES - LAST_LINES) > 0:
        lines[FIRST_LINES:-LAST_LINES] = [f"- ({left_out} more messages)"]
    return lines


def _one_line(text: str) -> str:
    line = " ".join(text[: LINE_CHARACTERS * 4].split())
    return line if len(line) <= LINE_CHARACTERS else line[:LINE_CHARACTERS] + "…"
