"""Closes the sessions that are to be forgotten, and writes down what of the log goes with them."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from clawbus_common.bus.blobs import Blob
from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.overheard import EraseOverheardRequest, erase_overheard
from clawbus_common.events import subjects
from clawbus_common.events.codec import UnreadableEvent, decode
from clawbus_common.events.forgetting import (
    ForgetPlanned,
    ForgetRequested,
    MessagesForgotten,
    SessionForgotten,
)
from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.schedules import JobAdded, JobRemoved
from clawbus_common.events.session import ReplyForwarded
from clawbus_memory.forgetting import files, handovers
from clawbus_memory.forgetting.erasing import ORIGIN
from clawbus_memory.forgetting.inventory import CopyFinder, InventoryCache
from clawbus_memory.forgetting.jobs import JobHistory
from clawbus_memory.forgetting.notices import notify_waiting
from clawbus_memory.projection.families import Families
from clawbus_memory.projection.projector import Projection

# A runner looks at its session a few times a second, and lets go when it finds it closed.
RUNNER_RELEASE_SECONDS = 1.0
# Telegram repeats at most 100 updates.
REMEMBERED_IDS = 256

Requests = Mapping[int, ForgetRequested]
"""By their sequence."""


async def make_plan(
    config: LiveConfig, log: Log, projection: Projection, inventories: InventoryCache, requests: Requests
) -> ForgetPlanned:
    """Closes the requested sessions, and stores the list of what must be deleted.

    It also does all that needs the sessions' events, such as deleting their files, since the events go next.
    """
    ends, by_key = await _close(log, projection, requests)
    sessions = {subject: await inventories.read(subject, end) for subject, end in ends.items()}
    blobs, copies = await log.blobs.all(), CopyFinder(ends, sessions)
    await copies.find(log)
    # Each channel keeps what was said in its groups since their last turn. While it is away, this raises.
    for group in (chat for chat in copies.received if chat.group):
        await erase_overheard(group.channel).call(log, EraseOverheardRequest(group=group))
    aged = (blob for blob in blobs if by_key.isdisjoint(blob.lenders) and ends.keys() & blob.lenders)
    kept = [blob.name for blob in aged if await _outlasts_idle_source(log, blob)]

    await notify_waiting(log, copies, min(requests))
    await _block_redelivery(log, copies)
    for job in (await JobHistory.read(log)).asked_for_in(by_key):
        await log.append(subjects.JOBS, JobRemoved(job=job.id), ORIGIN)
    for subject, session in sessions.items():
        await asyncio.to_thread(files.delete_commands, config.home, subject)
        await asyncio.to_thread(files.delete_summaries, config, subject, session)
        await asyncio.to_thread(files.delete_inbox, config, subject, session)
        await asyncio.to_thread(handovers.delete_copies, config, subject, session)

    events = {subject: session.seqs for subject, session in sessions.items()} | copies.events
    plan = ForgetPlanned(
        request=max(requests),
        sessions=tuple(ends),
        events={subject: tuple(seqs) for subject, seqs in events.items()},
        blobs=(*(blob.name for blob in blobs if blob.owner in ends), *copies.blobs),
        costs=tuple(cost for session in sessions.values() for cost in session.costs),
        kept=tuple(kept),
    )
    await log.append(subjects.FORGETTING, plan, ORIGIN)
    return plan


async def _outlasts_idle_source(log: Log, blob: Blob) -> bool:
    """Says whether a blob stays when the session that it quotes is erased only for its age.

    Jobs stay, and so does what a chat that is in use remembers of its own past.
    """
    with suppress(UnreadableEvent):  # A file or a snapshot.
        body = decode(await log.blobs.get(blob.name), blob.name)
        return isinstance(body.event, JobAdded | Compacted | NoteAdded)
    return False


async def _close(log: Log, projection: Projection, requests: Requests) -> tuple[dict[str, int], set[str]]:
    """Ends the sessions' turns. Returns where each was closed, and those that go by key and not for age."""
    ends: dict[str, int] = {}
    # A session may start a child until it is closed.
    while True:
        families, busy = await projection.ask(Families), False
        family = {seq: (each.session, *families.of(each.session)) for seq, each in requests.items()}
        # Of two requests for one session, the later counts.
        latest = {member: seq for seq, members in family.items() for member in members}
        if not (still_open := latest.keys() - ends.keys()):
            return ends, {member for seq in family if not requests[seq].idle for member in family[seq]}
        for subject in still_open:
            end = SessionForgotten(request=latest[subject])
            earlier = [r.seq async for r in log.read(subject, after=end.request) if r.event == end]
            last = await log.last(subject)
            busy = busy or not (last and isinstance(last.event, ReplyForwarded))
            ends[subject] = earlier[0] if earlier else (await log.append(subject, end, ORIGIN)).seq
        await asyncio.sleep(RUNNER_RELEASE_SECONDS if busy else 0)


async def _block_redelivery(log: Log, copies: CopyFinder) -> None:
    """Stores the ids of each chat's erased messages, so that one which comes again is dropped."""
    for chat, ids in copies.received.items():
        last = await log.last(subject := subjects.forgotten(chat))
        earlier = last.event.ids if last and isinstance(last.event, MessagesForgotten) else ()
        latest = tuple(dict.fromkeys((*earlier, *ids)))[-REMEMBERED_IDS:]
        await log.append(subject, MessagesForgotten(ids=latest), ORIGIN)
