"""Follows text from other sessions into the copies that this one makes of it: cut messages, and summaries."""

from collections.abc import Mapping

from clawbus_common.events.codec import Event
from clawbus_common.events.history import Compacted
from clawbus_common.events.session import ModelRequested, ModelResponded, Written
from clawbus_runner.core.history import index_of
from clawbus_runner.core.state import State


def copied_lenders(state: State, sources: Mapping[int, tuple[str, ...]], event: Event) -> tuple[str, ...]:
    """Returns the sessions whose text a new event may repeat. `sources` gives those of the earlier events."""
    if not sources:
        return ()
    if isinstance(event, ModelResponded):
        request = state.pending[event.request].request
        if not isinstance(request, ModelRequested) or request.purpose != "summary":
            return ()
        first_kept = request.first_kept
    elif isinstance(event, Compacted) or (
        isinstance(event, ModelRequested) and any(isinstance(piece, Written) for piece in event.pieces)
    ):
        first_kept = event.first_kept
    else:
        return ()
    covered = state.history[: index_of(state.history, first_kept)]
    return tuple(sorted({lender for entry in covered for lender in sources.get(entry.seq, ())}))
