"""Takes events and blobs off the broker's disk. Every step may run twice."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from clawbus_common import subjects
from clawbus_common.attachments import attached_blobs
from clawbus_common.blobs import overwrite
from clawbus_common.events.base import Origin
from clawbus_common.events.delivery import DeliveryEvent, Part, SendRefused
from clawbus_common.events.forgetting import Erased, ForgetPlanned, LoansErased
from clawbus_common.log import Conflict, Log

ORIGIN = Origin(cause="forget")


async def erase_events(log: Log, plan: ForgetPlanned) -> None:
    for subject, seqs in plan.events.items():
        if subject in plan.sessions:
            # From the end, so that a runner which reads the session meanwhile finds no gap in it.
            seqs = seqs[::-1]
        else:
            await _cover_newest(log, subject, seqs)
        for seq in seqs:
            await overwrite(log.jetstream, subjects.STREAM, seq)


async def _cover_newest(log: Log, subject: str, doomed: Sequence[int]) -> None:
    """After its newest event is deleted, NATS 2.9 takes a subject for empty and refuses conditional appends."""
    while (last := await log.last(subject)) and last.seq in doomed:
        cover: Erased | SendRefused = Erased()
        if isinstance(last.event, DeliveryEvent):
            # A chat's last delivery record says where sending goes on: after this reply.
            part = Part(reply="", reply_seq=last.event.part.reply_seq, count=0, limit=last.event.part.limit)
            cover = SendRefused(part=part, reason="Its session was forgotten.")
        with suppress(Conflict):
            await log.append(subject, cover, ORIGIN, after=last.seq)


async def erase_blobs(log: Log, plan: ForgetPlanned, forks_of: Callable[[str], Awaitable[list[str]]]) -> None:
    doomed = set(plan.blobs) - await blobs_in_use(log, plan.sessions)
    # A borrower may copy a loan once more before it hears of this, so go on until nothing is left.
    while blobs := [
        blob
        for blob in await log.blobs.all()
        if blob.name in doomed or not set(plan.sessions).isdisjoint(blob.lenders)
    ]:
        borrowers = defaultdict[str, set[str]](set)
        for blob in blobs:
            await log.blobs.hide(blob)
            if blob.name not in doomed and blob.owner.startswith("session."):
                borrowers[blob.owner].update(set(plan.sessions).intersection(blob.lenders))
        for borrower, lenders in list(borrowers.items()):
            for heir in set(await forks_of(borrower)).difference(plan.sessions):
                borrowers[heir].update(lenders)
        for borrower, lenders in borrowers.items():
            if last := await log.last(borrower):
                # The router takes a session's audience from its last event.
                origin = ORIGIN.model_copy(update={"audience": last.origin.audience})
                await log.append(borrower, LoansErased(lenders=tuple(sorted(lenders))), origin)
        for blob in blobs:
            await log.blobs.erase(blob)
    await log.blobs.erase_unfinished()


async def blobs_in_use(log: Log, sessions: Sequence[str]) -> set[str]:
    """Those of the new sessions that have begun under the same keys."""
    names: set[str] = set()
    for subject in sessions:
        async for record in log.read(subject):
            names.update(image.blob for image in getattr(record.event, "images", ()))
            names.update(attached_blobs(record.event), [record.blob] if record.blob else [])
    return names
