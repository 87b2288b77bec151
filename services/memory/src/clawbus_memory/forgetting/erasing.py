"""Takes events and blobs off the broker's disk. Every step may run twice."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence, Set
from contextlib import suppress

from clawbus_common.access import session_keys
from clawbus_common.access.attachments import attached_blobs
from clawbus_common.bus.log import Conflict, Log
from clawbus_common.events.base import Origin
from clawbus_common.events.delivery import DeliveryEvent, Part, SendRefused
from clawbus_common.events.forgetting import Erased, ForgetPlanned, QuotesErased
from clawbus_memory.forgetting.deleting import Deleter
from clawbus_memory.forgetting.families import Families
from clawbus_memory.projection.projector import Projection

ORIGIN = Origin(cause="forget")


async def erase_events(log: Log, deleter: Deleter, plan: ForgetPlanned) -> None:
    for subject, seqs in plan.events.items():
        if subject not in plan.sessions:
            await _cover_newest(log, subject, seqs)
    await deleter.delete_events(plan.events)


async def _cover_newest(log: Log, subject: str, doomed: Collection[int]) -> None:
    """Keeps the subject's head from falling, since writers append after the last event that they know of."""
    while (last := await log.last(subject)) and last.seq in doomed:
        cover: Erased | SendRefused = Erased()
        if isinstance(last.event, DeliveryEvent):
            # A chat's last delivery record says where sending goes on: after this reply.
            part = Part(reply="", reply_seq=last.event.part.reply_seq, count=0, limit=last.event.part.limit)
            cover = SendRefused(part=part, reason="Its session was forgotten.")
        with suppress(Conflict):
            await log.append(subject, cover, ORIGIN, after=last.seq)


async def erase_blobs(
    log: Log,
    deleter: Deleter,
    projection: Projection,
    *,
    names: Set[str],
    lenders: Set[str],
    kept: Set[str] = frozenset(),
) -> set[str]:
    """Erases the named blobs and, but for those that are kept, all that hold the lenders' text. Gives their owners."""
    owners = set[str]()
    # A borrower may copy a loan once more before it hears of this, so go on until nothing is left.
    while blobs := [
        blob
        for blob in await log.blobs.all()
        if blob.name in names or not (lenders.isdisjoint(blob.lenders) or blob.name in kept)
    ]:
        borrowers = defaultdict[str, set[str]](set)
        for blob in blobs:
            await log.blobs.hide(blob)
            owners.add(blob.owner)
            if blob.name not in names and blob.owner.startswith("session."):
                borrowers[blob.owner] |= lenders & set(blob.lenders)
        if borrowers:
            families = await projection.ask(Families)
            for borrower, lost in list(borrowers.items()):
                for heir, key in families.of(borrower).items():
                    if session_keys.is_fork(key) and heir not in lenders:
                        borrowers[heir] |= lost
        for borrower, lost in borrowers.items():
            await _tell_borrower(log, borrower, lost)
        await deleter.delete_blobs(blobs)
    return owners


async def _tell_borrower(log: Log, borrower: str, lenders: Iterable[str]) -> None:
    if last := await log.last(borrower):
        # The router takes a session's audience from its last event.
        origin = ORIGIN.model_copy(update={"audience": last.origin.audience})
        await log.append(borrower, QuotesErased(lenders=tuple(sorted(lenders))), origin)


async def blobs_in_use(log: Log, sessions: Sequence[str]) -> set[str]:
    """Those of the new sessions that have begun under the same keys."""
    names: set[str] = set()
    for subject in sessions:
        async for record in log.read(subject):
            names.update(image.blob for image in getattr(record.event, "images", ()))
            names.update(attached_blobs(record.event), [record.blob] if record.blob else [])
    return names
