"""Queries for the dashboard: what is running, what went wrong, and the work that one message caused."""

from duckdb import DuckDBPyConnection

from clawbus_common.contracts.memory import (
    CauseRequest,
    FailuresRequest,
    Nothing,
    RecentFailures,
    RunningTurns,
    WorkOfCause,
)
from clawbus_memory.projection.queries import rows_as_dicts

SESSIONS_AT_WORK = """
    SELECT own.key, own.subject, own.agent_id, parents.key AS parent, own.forked_at, work.first_seq, last_seq
    FROM (
        SELECT subject, min(seq) AS first_seq, max(seq) AS last_seq FROM events WHERE cause = $cause GROUP BY 1
    ) AS work
    JOIN sessions AS own USING (subject)
    LEFT JOIN sessions AS parents ON parents.subject = own.parent
    ORDER BY work.first_seq
"""
CALL_COSTS = """
    SELECT
        trim(subject || ' ' || request) AS call,
        round(sum(if(outcome = 'failed', 0, usd)), 12) AS usd,
        sum(saved_usd) AS saved_usd
    FROM spending
    WHERE cause = $cause
    GROUP BY 1
    ORDER BY min(seq)
"""
# A failed turn stands for its calls, and a model's last try for the earlier ones.
FAILURES = """
    WITH wrong AS (
        SELECT *, CASE
            WHEN type = 'turn.ended' THEN 'turn'
            WHEN type = 'model.failed' THEN 'model'
            WHEN type = 'run.ended' THEN 'job'
            ELSE 'delivery'
        END AS kind
        FROM events
        WHERE type IN ('turn.ended', 'model.failed', 'run.ended', 'send.undeliverable')
            AND outcome NOT IN ('ok', 'silent', 'stopped')
            AND ($since::DOUBLE IS NULL OR epoch(time) >= $since)
        QUALIFY kind <> 'model' OR (
            seq = max(seq) OVER (PARTITION BY subject, cause, name)
            AND NOT bool_or(kind = 'turn') OVER (PARTITION BY subject, cause)
        )
    )
    SELECT
        seq, epoch(time) AS time, kind, outcome AS fault, name, coalesce(reason, '') AS reason, cause,
        key AS session_key, agent_id
    FROM wrong LEFT JOIN sessions USING (subject)
    ORDER BY seq DESC
    LIMIT $limit
"""
RUNNING = """
    WITH running AS (
        SELECT subject, max(seq) AS seq
        FROM events
        WHERE type IN ('turn.started', 'turn.ended', 'session.forgotten')
        GROUP BY subject
        HAVING arg_max(type, seq) = 'turn.started'
    ), steps AS (
        SELECT subject, arg_max(type, events.seq) AS type, arg_max(name, events.seq) AS name
        FROM events JOIN running USING (subject)
        WHERE events.seq > running.seq AND type IN ('model.requested', 'tool.requested', 'approval.needed')
        GROUP BY subject
    )
    SELECT
        key AS session_key, agent_id, request AS turn, cause, seq, epoch(time) AS started_at,
        split_part(coalesce(steps.type, 'starting'), '.', 1) AS doing, steps.name
    FROM running JOIN events USING (subject, seq) JOIN sessions USING (subject) LEFT JOIN steps USING (subject)
    ORDER BY seq
"""


def work_of_cause(connection: DuckDBPyConnection, request: CauseRequest) -> WorkOfCause:
    """Returns the sessions that worked on one user's message, and what each call cost."""
    return WorkOfCause.model_validate(
        {
            "sessions": rows_as_dicts(connection.execute(SESSIONS_AT_WORK, dict(request))),
            "calls": rows_as_dicts(connection.execute(CALL_COSTS, dict(request))),
        }
    )


def recent_failures(connection: DuckDBPyConnection, request: FailuresRequest) -> RecentFailures:
    values = {"since": request.since and request.since.timestamp(), "limit": request.limit}
    return RecentFailures.model_validate({"failures": rows_as_dicts(connection.execute(FAILURES, values))})


def running_turns(connection: DuckDBPyConnection, _: Nothing) -> RunningTurns:
    return RunningTurns.model_validate({"turns": rows_as_dicts(connection.execute(RUNNING))})
