"""Reads a gateway's ledger."""

from tests.support.harness import until


async def settlements(clawbus, model):
    """Those of one model, once it has no open reservation."""

    async def closed():
        events = [record.event for record in await clawbus.records("control.ledger")]
        events = [each for each in events if hasattr(each, "charge") and each.charge.model == model]
        last = {each.charge.call: each.type for each in events}
        return "money.reserved" not in last.values() and [[e for e in events if e.type == "money.settled"]]

    return (await until(closed))[0]


async def charged(clawbus, model):
    return sum(each.charge.usd or 0 for each in await settlements(clawbus, model))
