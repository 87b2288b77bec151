"""Each function takes one guard out of the process that calls it, to show that the checker would notice."""

from dataclasses import replace


def tool_claim():
    """A call that has begun is run again after a crash."""
    from clawbus_runner.turns.performer import RealPerformer

    async def no_claim():
        pass

    perform = RealPerformer.perform
    RealPerformer.perform = lambda self, state, pending, _: perform(self, state, pending, no_claim)


def reservation():
    """A call starts whether or not a budget covers it."""
    from clawbus_runner.money import ledger

    ledger.limits_for = lambda *_: []


def queue_order():
    """The newest message that waits goes first."""
    from clawbus_runner.core import steering

    next_turn = steering.next_turn
    steering.next_turn = lambda state: next_turn(replace(state, queue=state.queue[::-1]))


GUARDS = [guard.__name__ for guard in (tool_claim, reservation, queue_order)]
