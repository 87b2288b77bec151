"""Shows what was spent."""

from pydantic.alias_generators import to_camel

from clawbus.history.reading import session_records
from clawbus.output import harmless, print_json
from clawbus_common.bus.log import Log
from clawbus_common.contracts.costs import COSTS, CostRequest, Spent, dollars
from clawbus_common.contracts.memory import CATCH_UP_SECONDS
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr, translatable
from clawbus_runner.public import explain_last_turn

SHOWN_ROWS = 10
GROUP_HEADINGS = {
    "day": translatable("By day"),
    "agent": translatable("By agent"),
    "model": translatable("By model"),
    "person": translatable("By person"),
    "session": translatable("By session"),
    "task": translatable("By task"),
}


def _as_json(spent: Spent) -> dict[str, object]:
    return {to_camel(name): value for name, value in spent} | {"cacheSavedShare": spent.saved_share}


def _total_as_json(total: Spent) -> dict[str, object]:
    return {"totalUsd": total.usd} | {
        key: value for key, value in _as_json(total).items() if key not in ("name", "usd")
    }


def _print_rows(heading: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        width = max(len(name) for name, _ in rows)
        print(f"\n{heading}", *(harmless(f"  {name:<{width}}  {text}") for name, text in rows), sep="\n")


async def print_costs(log: Log, wanted: CostRequest, *, as_json: bool) -> None:
    """Prints the total spent, and the largest rows of each grouping."""
    report = await COSTS.call(log, wanted, timeout=CATCH_UP_SECONDS)
    if as_json:
        groups = {to_camel(f"by_{group}"): list(map(_as_json, rows)) for group, rows in report.by.items()}
        print_json(_total_as_json(report.total) | groups)
        return
    print(tr("Total for {calls:,} calls: {total}", calls=report.total.calls, total=report.total.in_words()))
    for group, rows in report.by.items():
        shown = rows[-SHOWN_ROWS:] if group == "day" else rows[:SHOWN_ROWS]
        heading = tr(GROUP_HEADINGS.get(group, group))
        if len(rows) > len(shown):
            heading = tr("{heading} ({count} shown; --json has more)", heading=heading, count=len(shown))
        _print_rows(heading, [(row.name, row.in_words()) for row in shown])


async def print_explanation(log: Log, key: str, at: int | None, *, as_json: bool) -> None:
    """Prints what a session's last turn up to `at` cost, by the part of its prompt."""
    turn = await explain_last_turn(session_records(log, key, at))
    if turn.cause is None:
        raise ClawbusError(tr("{key} has no answered model call to explain.", key=key))
    report = await COSTS.call(log, CostRequest(cause=turn.cause), timeout=CATCH_UP_SECONDS)
    own = next((row for row in report.by["session"] if row.name == key), None)
    others = [row for row in report.by["session"] if row is not own]
    per_token = None
    if own and own.usd is not None:
        per_token = (own.usd - own.output_usd - own.unknown_usd) / max(turn.input_tokens.total(), 1)
    parts = [(name, size, per_token and size * per_token) for name, size in turn.input_tokens.most_common()]
    if own:
        parts.append(("output", own.output_tokens, None if own.usd is None else own.output_usd))
    if as_json:
        listed = [{"name": name, "tokens": size, "usd": usd} for name, size, usd in parts]
        details = {"task": turn.cause, "parts": listed, "subagents": list(map(_as_json, others))}
        print_json(_total_as_json(report.total) | details)
        return
    print(
        harmless(
            " ".join(turn.message.split())[:80]
            + "\n"
            + tr("{calls:,} calls: {total}", calls=report.total.calls, total=report.total.in_words())
        )
    )
    _print_rows(
        key,
        [
            (
                name,
                tr(
                    "{size:>9,} tokens  {cost}",
                    size=size,
                    cost=tr("unknown") if usd is None else dollars(usd),
                ),
            )
            for name, size, usd in parts
        ],
    )
    _print_rows(tr("Sub-agents and colleagues"), [(row.name, row.in_words()) for row in others])
