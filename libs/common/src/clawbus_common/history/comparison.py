"""A rerun's turns, beside the recorded ones."""

from collections.abc import Sequence

from clawbus_common.bus.log import Log
from clawbus_common.events.base import Frozen, Usage
from clawbus_common.events.channel import Failure
from clawbus_common.events.money import LEDGER, Charge, MoneySettled
from clawbus_common.history.recorded_turns import RecordedTurn, call_digest


class CallMade(Frozen):
    name: str
    arguments: str


class TurnRun(Frozen):
    """One run of a turn. What it delegated is not counted, since a rerun does not repeat that."""

    model: str | None
    answer: str
    failure: Failure | None
    """When set, `answer` says why there is none."""
    tools: tuple[CallMade, ...]
    input_tokens: int
    output_tokens: int
    usd: float | None
    """Unset where a model's price is not known."""
    seconds: float
    model_seconds: float
    """The part spent waiting for models. It is the fair comparison, since a rerun waits for no tool."""


class TurnComparison(Frozen):
    """One turn as it was recorded, and as it went in the rerun."""

    seq: int
    """Where the recorded turn started."""
    question: str
    before: TurnRun
    after: TurnRun
    same_answer: bool
    same_tools: bool


class Comparison(Frozen):
    """The result of a rerun."""

    key: str
    """The fork in which the turns ran."""
    parent: str
    model: str | None
    todays_workspace: bool
    turns: tuple[TurnComparison, ...]
    recorded_turns: int
    """How many there were to run. `turns` has fewer if the rerun stopped early."""
    stopped: str | None
    """Why it stopped, if it did."""


async def compare(log: Log, pairs: Sequence[tuple[RecordedTurn, RecordedTurn]]) -> tuple[TurnComparison, ...]:
    """Compares each recorded turn with its rerun, taking their costs from the ledger."""
    charges: dict[str, list[Charge]] = {call: [] for pair in pairs for turn in pair for call in _calls(turn)}
    async for record in log.read(LEDGER, after=pairs[0][0].started.seq):
        if isinstance(record.event, MoneySettled) and record.event.outcome != "failed":
            charges.get(record.event.charge.call, []).append(record.event.charge)
    return tuple(
        TurnComparison(
            seq=before.started.seq,
            question="\n\n".join(message.text for _, message in before.messages),
            before=(old := _run(before, [each for call in _calls(before) for each in charges[call]])),
            after=(new := _run(after, [each for call in _calls(after) for each in charges[call]])),
            same_answer=old.answer.strip() == new.answer.strip(),
            same_tools=_digests(before) == _digests(after),
        )
        for before, after in pairs
    )


def _calls(turn: RecordedTurn) -> list[str]:
    """Returns the names under which the ledger has the turn's model calls."""
    return [f"{turn.started.subject} {request}" for request in turn.requests]


def _digests(turn: RecordedTurn) -> list[str]:
    return sorted(call_digest(call) for response in turn.answers for call in response.calls)


def _run(turn: RecordedTurn, charges: list[Charge]) -> TurnRun:
    assert turn.end
    ended, reply = turn.end[0], turn.end[1].reply
    usage = sum((response.usage for response in turn.responses), Usage())
    prices = [charge.usd for charge in charges]
    return TurnRun(
        model=reply.model or next((response.model for response in reversed(turn.responses)), None),
        answer=reply.text,
        failure=reply.failure,
        tools=tuple(CallMade(name=c.name, arguments=c.arguments) for r in turn.answers for c in r.calls),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        usd=None if None in prices else sum(filter(None, prices)),
        seconds=(ended.time - turn.started.time).total_seconds(),
        model_seconds=turn.model_seconds,
    )
