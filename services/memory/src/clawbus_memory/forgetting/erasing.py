"""Erases the events and blobs that a plan names, and the quotes of them elsewhere. Every step may run twice."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence, Set
from contextlib import suppress

from clawbus_common.access import session_keys
from clawbus_common.access.attachments import attached_blobs
from clawbus_common.bus.log import Conflict, Log
from clawbus_common.events.base import Origin
from clawbus_common.events.delivery import DeliveryEvent, Part, SendRefused
from clawbus_common.events.forgetting import Erased, ForgetPlanned, QuotesErased
from clawbus_common.text.i18n import tr
from clawbus_memory.forgetting.deleting import Deleter
from clawbus_memory.projection.families import Families
from clawbus_memory.projection.projector import Projection

ORIGIN = Origin(cause="forget")


async def erase_events(log: Log, deleter: Deleter, plan: ForgetPlanned) -> None:
    """Deletes the plan's events, leaving each shared subject a newest one."""
    for subject, seqs in plan.events.items():
        if subject not in plan.sessions:
            await _keep_subject_head(log, subject, seqs)
    await deleter.delete_events(plan.events)


async def _keep_subject_head(log: Log, subject: str, to_delete: Collection[int]) -> None:
    """Appends a marker if a subject's last event is to be deleted.

    Writers append after the last event that they know of, so a subject's head must never fall.
    """
    while (last := await log.last(subject)) and last.seq in to_delete:
        marker: Erased | SendRefused = Erased()
        if isinstance(last.event, DeliveryEvent):
            # A chat's last delivery record says where sending goes on: after this reply.
            part = Part(reply="", reply_seq=last.event.part.reply_seq, count=0, limit=last.event.part.limit)
            marker = SendRefused(part=part, reason=tr("Its session was forgotten."))
        with suppress(Conflict):
            await log.append(subject, marker, ORIGIN, after=last.seq)


async def erase_blobs(
    log: Log,
    deleter: Deleter,
    projection: Projection,
    *,
    names: Set[str],
    sources: Set[str],
    kept: Set[str] = frozenset(),
) -> set[str]:
    """Erases the named blobs, and all that quote one of the `sources` but those that are `kept`.

    Returns the subjects that owned them.
    """
    owners = set[str]()
    # A session may copy a quote once more before it hears of this, so go on until nothing is left.
    while blobs := [
        blob
        for blob in await log.blobs.all()
        if blob.name in names or not (sources.isdisjoint(blob.lenders) or blob.name in kept)
    ]:
        quoters = defaultdict[str, set[str]](set)
        for blob in blobs:
            await log.blobs.hide(blob)
            owners.add(blob.owner)
            if blob.name not in names and blob.owner.startswith("session."):
                quoters[blob.owner] |= sources & set(blob.lenders)
        if quoters:
            families = await projection.ask(Families)
            for quoter, lost in list(quoters.items()):
                for descendant, key in families.of(quoter).items():
                    if session_keys.is_fork(key) and descendant not in sources:
                        quoters[descendant] |= lost
        for quoter, lost in quoters.items():
            await _mark_quotes_erased(log, quoter, lost)
        await deleter.delete_blobs(blobs)
    return owners


async def _mark_quotes_erased(log: Log, quoter: str, sources: Iterable[str]) -> None:
    """Tells a session's runners that text which it quoted is gone, so that they read it again."""
    if last := await log.last(quoter):
        # The router takes a session's audience from its last event.
        origin = ORIGIN.model_copy(update={"audience": last.origin.audience})
        await log.append(quoter, QuotesErased(lenders=tuple(sorted(sources))), origin)


async def blobs_in_use(log: Log, sessions: Sequence[str]) -> set[str]:
    """Returns the blobs of the new sessions that have begun under the forgotten keys."""
    names: set[str] = set()
    for subject in sessions:
        async for record in log.read(subject):
            names.update(image.blob for image in getattr(record.event, "images", ()))
            names.update(attached_blobs(record.event), [record.blob] if record.blob else [])
    return names
