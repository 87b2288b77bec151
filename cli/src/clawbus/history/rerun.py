"""Runs a session's turns again, and prints how they compare."""

from collections.abc import Sequence
from textwrap import indent
from typing import Any

from pydantic.alias_generators import to_camel

from clawbus.output import harmless, note, one_line, print_json
from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.history.comparison import Comparison, TurnComparison, TurnRun
from clawbus_common.history.forks import rerun
from clawbus_common.text.i18n import tr


async def print_rerun(
    config: LiveConfig, log: Log, key: str, *, model: str | None, todays_workspace: bool, as_json: bool
) -> bool:
    """Reruns a session, prints the comparison, and says whether every turn ran. Answers that differ are no failure."""
    if model is not None and not all(config.current.models_named(model)[0].partition("/")):
        raise ClawbusError(tr("{model!r} is not a model. Write provider/id, or an alias.", model=model[:80]))
    if not as_json:
        note(tr("Asking the model again for each recorded turn. No tool runs, and nothing is delivered."))
    comparison = await rerun(log, key, model=model, todays_workspace=todays_workspace)
    if as_json:
        print_json(_in_camel_case(comparison.model_dump(mode="json")))
    else:
        print(harmless(_report(comparison)), flush=True)
    if comparison.stopped:
        done, total = len(comparison.turns), comparison.recorded_turns
        note(
            tr(
                "The rerun stopped in turn {done} of {total}. {stopped}",
                done=done,
                total=total,
                stopped=comparison.stopped,
            )
        )
    return not comparison.stopped


def _in_camel_case(value: Any) -> Any:
    if isinstance(value, dict):
        return {to_camel(name): _in_camel_case(each) for name, each in value.items()}
    return list(map(_in_camel_case, value)) if isinstance(value, list) else value


def _report(comparison: Comparison) -> str:
    turns = comparison.turns
    totals = tr(
        "Same answer in {answers} of {total}, same tool calls in {calls} of {total}.\n"
        "  before  {before}\n  after   {after}\nThe rerun is the session {key}",
        answers=sum(turn.same_answer for turn in turns),
        calls=sum(turn.same_tools for turn in turns),
        total=len(turns),
        before=_figures([turn.before for turn in turns]),
        after=_figures([turn.after for turn in turns]),
        key=comparison.key,
    )
    return "\n\n".join([*(_turn(number, turn) for number, turn in enumerate(turns, 1)), totals])


def _turn(number: int, turn: TurnComparison) -> str:
    lines = [
        tr(
            "Turn {number} (event {seq}): {question}",
            number=number,
            seq=turn.seq,
            question=one_line(turn.question),
        )
    ]
    for name, run in ((tr("before"), turn.before), (tr("after"), turn.after)):
        lines.append(f"  {name:6}  {run.model or tr('no model')}: {_figures([run])}")
        lines += (f"    > {one_line(f'{call.name} {call.arguments}')}" for call in run.tools)
        repeats = run is turn.after and turn.same_answer
        lines.append(indent(tr("(the same answer)") if repeats else run.answer or tr("(no answer)"), "    "))
    return "\n".join(lines)


def _figures(runs: Sequence[TurnRun]) -> str:
    prices = [run.usd for run in runs]
    cost = tr("price unknown") if None in prices else f"${sum(filter(None, prices)):.6f}"
    return tr(
        "{cost}, {read:,} tokens in, {written:,} out, {seconds:.1f} s ({model_seconds:.1f} s in the model)",
        cost=cost,
        read=sum(run.input_tokens for run in runs),
        written=sum(run.output_tokens for run in runs),
        seconds=sum(run.seconds for run in runs),
        model_seconds=sum(run.model_seconds for run in runs),
    )
