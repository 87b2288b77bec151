"""Brings the few notes that bear on a message into its turn, unasked."""

from contextlib import suppress

from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.contracts.search import SEARCH, SearchHit, SearchRequest
from clawbus_common.errors import ClawbusError
from clawbus_common.events.history import NoteAdded
from clawbus_runner.context.turn_context import TurnContext
from clawbus_runner.core import tokens
from clawbus_runner.texts import TEXTS

MOST_RESULTS = 4
MOST_TOKENS = 500
LONGEST_QUERY = 1000
TIMEOUT_SECONDS = 2


async def recall(log: Log, context: TurnContext, text: str) -> NoteAdded | None:
    """Searches the notes for a message's text. Returns the lines that fit and are not in the history yet."""
    scope, settings = context.scope, context.config.memory_search(context.scope.agent)
    if not (settings.enabled and settings.recall and text.strip()):
        return None
    request = SearchRequest(
        agent_id=scope.agent.id,
        audience=scope.audience,
        query=text[:LONGEST_QUERY],
        max_results=MOST_RESULTS,
        unasked=True,
        session_key=scope.session_key,
    )
    results: tuple[SearchHit, ...] = ()
    # A turn does without its notes rather than wait for the memory service.
    with suppress(ClawbusError, *BUS_ERRORS):
        results = (await SEARCH.call(log, request, timeout=TIMEOUT_SECONDS)).results
    if not results:
        return None

    earlier = (entry.event for entry in context.state.history if entry.turn != context.state.turns)
    known = "\n".join(event.text for event in earlier if isinstance(event, NoteAdded))
    room = min(MOST_TOKENS, context.settings.models[0].context_window // 16)
    lines = []
    for found in results:
        line = f"{found.path}:{found.start_line} ({found.date}): {tokens.shorten(found.snippet, room // 2)}"
        if line not in known and (room := room - tokens.count(line)) >= 0:
            lines.append(line)
        if room < 60:
            break
    return NoteAdded(kind="recall", text=TEXTS["recall"].format(lines="\n".join(lines))) if lines else None
