"""Queries that add up the ledger."""

from duckdb import DuckDBPyConnection

from clawbus_common.contracts.costs import CostReport, CostRequest, DailyCosts, Spent
from clawbus_memory.projection.queries import rows_as_dicts

MOST_EXPENSIVE_ROWS = 50

GROUPS = {
    "day": "day::VARCHAR",
    "agent": "spending.agent_id",
    "model": "model",
    "person": "spending.audience",
    "task": "CASE WHEN purpose = 'embeddings' THEN purpose ELSE cause END",
    "session": "coalesce(key, CASE WHEN spending.subject LIKE 'session.%' THEN '(forgotten)' ELSE purpose END)",
}
SUMS = """
    SELECT
        {name} AS name,
        CASE WHEN count(*) = 0 THEN 0 ELSE round(sum(usd), 12) END AS usd,
        count(*) AS calls,
        coalesce(sum(input_tokens), 0) AS input_tokens,
        coalesce(sum(output_tokens), 0) AS output_tokens,
        coalesce(sum(cache_read_tokens), 0) AS cached_tokens,
        coalesce(sum(output_usd), 0) AS output_usd,
        coalesce(sum(saved_usd), 0) AS saved_usd,
        count(*) FILTER (usd IS NULL) AS unpriced_calls,
        coalesce(sum(tokens) FILTER (usd IS NULL), 0) AS unpriced_tokens,
        count(*) FILTER (outcome = 'unknown') AS unknown_calls,
        coalesce(sum(usd) FILTER (outcome = 'unknown'), 0) AS unknown_usd
    FROM spending LEFT JOIN sessions ON sessions.subject = spending.subject AND first_seq < seq
    WHERE outcome <> 'failed'
        AND day BETWEEN coalesce($since, day) AND coalesce($until, day)
        AND spending.agent_id = coalesce($agent_id, spending.agent_id)
        AND spending.audience = coalesce($audience, spending.audience)
        AND cause = coalesce($cause, cause)
"""


def cost_report(connection: DuckDBPyConnection, request: CostRequest) -> CostReport:
    """Returns the total cost, and the cost by day, agent, model, person, task and session."""

    def rows(query: str) -> tuple[Spent, ...]:
        return tuple(map(Spent.model_validate, rows_as_dicts(connection.execute(query, dict(request)))))

    def grouped(group: str) -> tuple[Spent, ...]:
        order = "name" if group == "day" else "usd DESC NULLS LAST, unpriced_tokens DESC, name"
        limit = f"LIMIT {MOST_EXPENSIVE_ROWS}" if group in ("task", "session") else ""
        return rows(f"FROM ({SUMS.format(name=GROUPS[group])} GROUP BY 1) ORDER BY {order} {limit}")

    return CostReport(
        total=rows(SUMS.format(name="'total'"))[0], by={group: grouped(group) for group in GROUPS}
    )


def daily_costs(connection: DuckDBPyConnection, request: CostRequest) -> DailyCosts:
    """Returns the cost of each day, agent and model."""
    sums = SUMS.format(name=f"spending.agent_id, model, {GROUPS['day']}")
    result = connection.execute(f"{sums} GROUP BY 1, 2, 3 ORDER BY 3, 1, 2", dict(request))
    return DailyCosts.model_validate({"rows": rows_as_dicts(result)})
