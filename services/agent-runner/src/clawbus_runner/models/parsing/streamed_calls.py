"""Puts tool calls together from a stream's pieces, whose ids and indexes cannot be trusted."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from clawbus_common.events.session import Json


@dataclass
class CallFragment:
    """What one chunk of a stream holds of a tool call."""

    index: int | None
    id: str
    name: str
    arguments: str


def calls_from(pieces: Iterable[CallFragment]) -> list[Json]:
    """Joins fragments into whole calls.

    Servers give every call index 0, or one id, or each piece a new id, or repeat the name in each piece.
    """
    calls: list[CallFragment] = []
    for piece in pieces:
        call = _continued(calls, piece)
        if call is None:
            calls.append(piece)
            continue
        call.id = call.id or piece.id
        call.name += "" if piece.name == call.name else piece.name
        call.arguments += piece.arguments
    return [
        {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
        for position, call in enumerate(calls)
        if (call.name or call.arguments) and not any(_repeats(call, each) for each in calls[:position])
    ]


def _continued(calls: list[CallFragment], piece: CallFragment) -> CallFragment | None:
    """Returns the call that a fragment continues, or `None` if it begins a new one."""
    same_id = [call for call in calls if piece.id and call.id == piece.id]
    same_index = [call for call in same_id or calls if call.index == piece.index]
    if not piece.name:
        if same_id or same_index:
            return (same_index or same_id)[-1]
        return calls[-1] if calls and not piece.id and not _is_whole(calls[-1]) else None
    if not same_index:
        return None
    call = same_index[-1]
    has_own_id = piece.id and call.id and piece.id != call.id
    # Some servers open a call with empty arguments, and then send the real ones.
    is_only_opened = same_id and call.name == piece.name and call.arguments == "{}" != piece.arguments
    return None if call.name and (has_own_id or (_is_whole(call) and not is_only_opened)) else call


def _is_whole(call: CallFragment) -> bool:
    try:
        return call.arguments.rstrip().endswith("}") and json.loads(call.arguments, strict=False) is not None
    except (ValueError, RecursionError):
        return False


def _repeats(call: CallFragment, earlier: CallFragment) -> bool:
    """Says whether a call only repeats an earlier one, as a closing piece may name it again or hold all of it."""
    if (call.index, call.name) != (earlier.index, earlier.name) or call.id not in ("", earlier.id):
        return False
    return call.arguments in ("", earlier.arguments)
