"""Makes a home that looks long used, by stamping out copies of one session that a real gateway recorded.

Each copy has its `in.*`, `out.*` and ledger events. The sessions take turns, so each is spread over the
whole log. The consumers and the projection end up level with it.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from nats.js import api

from benchmarks.filled_log import SENTENCES
from clawbus_common.bus.batches import StoredEvent
from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.money import LEDGER, LEDGER_TOTALS, LedgerTotals
from tests.support.bare_broker import stored_log
from tests.support.harness import Clawbus, until

TURNS, TURNS_WITH_TOOLS = 8, (2, 5)
BATCH = 500
BUSY_CONSUMERS = ("router", "runners")
"""The others have had no event, and the gateway moves them on."""
SEQUENCE = re.compile(r'("(?:after|seq|tools_seq)":)([1-9]\d*)')


def user_of(number: int) -> str:
    return f"grown-{number}"


async def grow(clawbus: Clawbus, sessions: int) -> None:
    """Leaves the gateway stopped. A session has 104 events."""
    await clawbus.start()
    for turn in range(TURNS):
        if turn in TURNS_WITH_TOOLS:
            await clawbus.use_tools(("read", {"path": "AGENTS.md"}), user=user_of(0))
        else:
            await clawbus.ask(" ".join(SENTENCES[turn % 3 :: 3]), user=user_of(0))
    async with clawbus.log() as log:
        await until(lambda: _is_quiet(log))
    await clawbus.stop()
    async with stored_log(clawbus.home.log) as log:
        await _stamp(log, sessions)


async def project(clawbus: Clawbus) -> None:
    """Lets the memory service catch up, and leaves the gateway stopped."""
    await clawbus.start()
    await until(lambda: _is_projected(clawbus), timeout=3600)
    await clawbus.stop()


async def _is_quiet(log: Log) -> bool:
    consumers = await log.jetstream.consumers_info(subjects.STREAM)
    return not any(each.num_pending or each.num_ack_pending for each in consumers)


async def _is_projected(clawbus: Clawbus) -> bool:
    return (await clawbus.run("sessions", "list", "--json")).code == 0


async def _stamp(log: Log, sessions: int) -> None:
    original = [stored async for stored in log.read_stored(subjects.EVERYTHING)]
    busy = [(await log.jetstream.consumer_info(subjects.STREAM, name)).config for name in BUSY_CONSUMERS]
    for name in BUSY_CONSUMERS:
        await log.jetstream.delete_consumer(subjects.STREAM, name)
    for seq, subject, data in _copies(original, sessions):
        if seq % BATCH:
            await log.client.publish(subject, data)
        else:
            await log.jetstream.publish(subject, data, timeout=60)
    end = len(original) * sessions

    async def is_stored() -> bool:
        return await log.head() == end

    await until(is_stored)
    totals = LedgerTotals(seq=await log.head(LEDGER), spent={}, reserved={}, warned={})
    await log.append(LEDGER_TOTALS, totals, Origin(cause="ledger"))
    for config in busy:
        config.deliver_policy, config.opt_start_seq = api.DeliverPolicy.BY_START_SEQUENCE, end + 1
        await log.jetstream.add_consumer(subjects.STREAM, config)


def _copies(original: Sequence[StoredEvent], sessions: int) -> Iterator[StoredEvent]:
    starts = [index for index, stored in enumerate(original) if stored.subject.startswith("in.")]
    turns = [original[start:end] for start, end in pairwise([*starts, None])]
    # Where each event's first copy goes, and how far apart its copies are.
    places = {
        stored.seq: (len(original) + (turn[0].seq - 1) * (sessions - 1) + index + 1, len(turn))
        for turn in turns
        for index, stored in enumerate(turn)
    }
    ledger = max(stored.seq for stored in original if stored.subject == LEDGER)
    for turn in turns:
        for copy in range(sessions - 1):
            renamed = list(zip(_names(0), _names(copy + 1), strict=True))

            def moved(seq: int, copy: int = copy) -> int:
                first, apart = places[seq]
                return first + apart * copy

            for seq, subject, data in turn:
                text = SEQUENCE.sub(lambda found: f"{found[1]}{moved(int(found[2]))}", data.decode())
                if subject == LEDGER:
                    text, ledger = re.sub(r'"after":\d+', f'"after":{ledger}', text), moved(seq)
                for old, new in renamed:
                    subject, text = subject.replace(old, new), text.replace(old, new)
                yield StoredEvent(moved(seq), subject, text.encode())


def _names(number: int) -> tuple[str, ...]:
    """Whatever tells one session's events from another's."""
    key = f"agent:main:openresponses-user:{user_of(number)}"
    chat = subjects.chat(Address(channel="http", chat=key)).removeprefix("http.")
    return key, subjects.session(key), chat
