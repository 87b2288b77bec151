"""The arguments and output of `clawbus memory`."""

from typing import TYPE_CHECKING, Annotated

import typer

from clawbus.commands.memory_history import history
from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

if TYPE_CHECKING:
    from clawbus_common.bus.log import Log
    from clawbus_common.config.live import LiveConfig
    from clawbus_common.contracts.search import IndexStatus

app = typer.Typer(help="Search what agents remember, and look after the index.", no_args_is_help=True)
app.command()(history)

OneOrAll = Annotated[str | None, typer.Option("--agent", help="Only this agent. Without it, all of them.")]
POLL_SECONDS = 0.25


@app.command()
def search(
    query: Annotated[list[str], typer.Argument(help="Words, or a question.")],
    agent: Annotated[str | None, typer.Option(help="Whose memory. Without it, the default agent's.")] = None,
    max_results: Annotated[int | None, typer.Option(min=1)] = None,
    min_score: Annotated[float | None, typer.Option(min=0, max=1)] = None,
    as_json: JsonFlag = False,
) -> None:
    """Search the owner's notes and conversations, as the agent would."""
    from clawbus.host.attach import with_log
    from clawbus_common.contracts.search import SEARCH, SearchRequest, SearchResults
    from clawbus_common.events.base import OWNER

    async def ask(config: "LiveConfig", log: "Log") -> SearchResults:
        wanted = SearchRequest(
            agent_id=agent or config.current.agents.default.id,
            audience=OWNER,
            query=" ".join(query).encode(errors="replace").decode(),
            max_results=max_results,
            min_score=min_score,
        )
        return await SEARCH.call(log, wanted)

    answer = with_log(ask)
    if as_json:
        print_json(answer.as_json())
        return
    for found in answer.results:
        print(harmless(f"{found.score:.2f}  {found.path}:{found.start_line}-{found.end_line}  {found.date}"))
        print(harmless("".join(f"      {line}\n" for line in found.snippet.split("\n"))))
    if not answer.results:
        note(tr("Nothing fits."))
    if answer.degraded:
        note(answer.degraded)


@app.command()
def status(agent: OneOrAll = None, as_json: JsonFlag = False) -> None:
    """Show what is indexed, what was skipped, and whether search has its vectors."""
    from clawbus.host.attach import with_log
    from clawbus_common.contracts.search import INDEX_STATUS, IndexStatusRequest

    async def ask(config: "LiveConfig", log: "Log") -> "list[IndexStatus]":
        return [
            await INDEX_STATUS.call(log, IndexStatusRequest(agent_id=each)) for each in _agents(config, agent)
        ]

    _show(with_log(ask), as_json=as_json)


@app.command()
def index(agent: OneOrAll = None, as_json: JsonFlag = False) -> None:
    """Wait until the index is current, vectors included."""
    from clawbus.host.attach import with_log

    async def wait(config: "LiveConfig", log: "Log") -> "list[IndexStatus]":
        return [await _until_current(log, each) for each in _agents(config, agent)]

    statuses = with_log(wait)
    _show(statuses, as_json=as_json)
    if problem := next((each.problem for each in statuses if each.problem), None):
        raise ClawbusError(tr("{problem} Keyword search still works.", problem=problem))


def _agents(config: "LiveConfig", chosen: str | None) -> list[str]:
    return [chosen] if chosen else [agent.id for agent in config.current.agents.all]


async def _until_current(log: "Log", agent_id: str) -> "IndexStatus":
    import asyncio

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    from clawbus_common.contracts.search import INDEX_STATUS, IndexStatusRequest

    state = await INDEX_STATUS.call(log, IndexStatusRequest(agent_id=agent_id, retry=True))
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("")
        while True:
            is_loading = state.model and state.mode == "keyword"
            doing = (
                tr("Loading the model") if is_loading else tr("Indexing {agent_id}", agent_id=state.agent_id)
            )
            done = state.embedded if state.model else state.lines * state.current
            bar.update(task, description=doing, completed=done, total=state.lines)
            if state.current or state.problem:
                return state
            await asyncio.sleep(POLL_SECONDS)
            state = await INDEX_STATUS.call(log, IndexStatusRequest(agent_id=agent_id))


def _show(statuses: "list[IndexStatus]", *, as_json: bool) -> None:
    from pydantic.alias_generators import to_camel

    if as_json:
        print_json(
            [{to_camel(name): value for name, value in each.model_dump().items()} for each in statuses]
        )
        return
    for each in statuses:
        if each.mode == "off":
            print(tr("{agent_id}: search is switched off by memorySearch.enabled.", agent_id=each.agent_id))
            continue
        lines = [
            tr("{agent_id}: {mode} search, current", agent_id=each.agent_id, mode=each.mode)
            if each.current
            else tr("{agent_id}: {mode} search, not current yet", agent_id=each.agent_id, mode=each.mode),
            tr(
                "Files: {files:,}, conversations: {conversations:,}, lines: {lines:,}",
                files=each.files,
                conversations=each.conversations,
                lines=each.lines,
            ),
            each.model
            and tr("Embedded: {embedded:,}, with {model}", embedded=each.embedded, model=each.model),
            each.degraded and tr("Degraded: {degraded}", degraded=each.degraded),
            each.problem
            and each.problem not in (each.degraded or "")
            and tr("Problem: {problem}", problem=each.problem),
            *(
                tr("Skipped {path}: {reason}", path=skipped.path, reason=skipped.reason)
                for skipped in each.skipped
            ),
        ]
        print(harmless("\n  ".join(line for line in lines if line)))
