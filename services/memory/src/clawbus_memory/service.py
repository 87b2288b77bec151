"""Wires the memory service together."""

import asyncio
import fcntl
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager

from clawbus_common.bus.rpc import Answer, Method, Question
from clawbus_common.contracts.costs import COSTS, DAILY_COSTS
from clawbus_common.contracts.memory import (
    ERASE_JOBS,
    FIND_SESSIONS,
    FORGET,
    FORGET_IDLE,
    FORGET_OUTCOME,
    LIST_SESSIONS,
    NOTE_CHANGES,
    REBUILD,
    RECENT_FAILURES,
    RUNNING_TURNS,
    SESSIONS_OF_CAUSE,
    RebuildRequest,
    RowCounts,
)
from clawbus_common.contracts.search import CONVERSATION_LINES, INDEX_STATUS, SEARCH
from clawbus_common.contracts.shared_memory import ANNOUNCE_WRITE
from clawbus_common.contracts.sql import SQL
from clawbus_common.events.codec import Record
from clawbus_common.events.session import TurnEnded
from clawbus_common.home.paths import Home
from clawbus_common.runtime.service import Service
from clawbus_memory.forgetting.forgetter import Forgetter
from clawbus_memory.maintenance.tasks import MaintenanceTasks
from clawbus_memory.projection import activity, queries
from clawbus_memory.projection.costs import cost_report, daily_costs
from clawbus_memory.projection.projector import DatabaseConnection, Projection
from clawbus_memory.search.index import SearchIndex
from clawbus_memory.shared.recorder import Recorder
from clawbus_memory.sql.query_runner import QueryRunner

logger = logging.getLogger(__name__)

STANDBY_SECONDS = 0.5


async def serve(service: Service) -> None:
    """Runs the memory service until it is cancelled."""
    home, log = service.config.home, service.log
    traced_until = await log.head()

    def trace(record: Record) -> None:
        """Adds a span to the trace of each new answer, once: a rebuild adds none."""
        nonlocal traced_until
        if record.seq > traced_until and isinstance(record.event, TurnEnded):
            with service.tracer.span("project turn", record.origin.trace):
                traced_until = record.seq

    async with (
        _sole_use_of_projections(home),
        aclosing(Projection(log, home.projections / "duckdb", trace)) as projection,
        asyncio.TaskGroup() as tasks,
    ):
        index = SearchIndex(service)

        def answer(
            method: Method[Question, Answer], query: Callable[[DatabaseConnection, Question], Answer]
        ) -> None:
            tasks.create_task(
                method.serve(
                    log, lambda request: projection.ask(lambda connection: query(connection, request))
                )
            )

        async def rebuild(_: RebuildRequest) -> RowCounts:
            await index.rebuild()
            return await projection.ask(queries.row_counts, rebuild=True)

        recorder = Recorder(service.config, log)
        forgetter = Forgetter(
            service.config, log, projection, [recorder.forget, index.forget], recorder.catch_up
        )

        tasks.create_task(recorder.watch())
        tasks.create_task(forgetter.resume())
        tasks.create_task(NOTE_CHANGES.serve(log, recorder.note_changes))
        tasks.create_task(ANNOUNCE_WRITE.serve(log, recorder.announce))
        tasks.create_task(FORGET.serve(log, forgetter.answer))
        tasks.create_task(FORGET_IDLE.serve(log, forgetter.answer))
        tasks.create_task(FORGET_OUTCOME.serve(log, forgetter.outcome))
        tasks.create_task(ERASE_JOBS.serve(log, forgetter.erase_jobs))
        tasks.create_task(MaintenanceTasks(service.config, log, forgetter).run())
        answer(LIST_SESSIONS, queries.session_page)
        answer(FIND_SESSIONS, queries.find_sessions)
        answer(SESSIONS_OF_CAUSE, activity.work_of_cause)
        answer(RECENT_FAILURES, activity.recent_failures)
        answer(RUNNING_TURNS, activity.running_turns)
        answer(COSTS, cost_report)
        answer(DAILY_COSTS, daily_costs)
        tasks.create_task(SQL.serve(log, QueryRunner(service, projection).run))
        tasks.create_task(REBUILD.serve(log, rebuild))
        tasks.create_task(SEARCH.serve(log, index.search))
        tasks.create_task(CONVERSATION_LINES.serve(log, index.conversation_lines))
        tasks.create_task(INDEX_STATUS.serve(log, index.status))
        tasks.create_task(index.run())
        # All subscribe before anyone hears that we are ready. A backlog delays answers, not readiness.
        await asyncio.sleep(0)
        service.ready.set()
        await projection.follow()


@asynccontextmanager
async def _sole_use_of_projections(home: Home) -> AsyncIterator[None]:
    """Holds the lock on the projections, waiting while another memory service has it.

    A second instance would take the first one's open file for a damaged one.
    """
    home.run.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home.run / "memory.lock").open("a") as lock:

        def acquired() -> bool:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        if not acquired():
            logger.warning("Another memory service is using %s. Standing by.", home.projections)
            while not acquired():
                await asyncio.sleep(STANDBY_SECONDS)
        yield
