"""Queries that list, find and count sessions."""

import re

from duckdb import DuckDBPyConnection

from clawbus_common.contracts.memory import (
    FoundSessions,
    RowCounts,
    SessionListRequest,
    SessionPage,
    SessionSearchRequest,
)
from clawbus_common.events import subjects

SNIPPET_LENGTH = 160
BEFORE_THE_MATCH = 30
TERM = re.compile(r'["“]([^"“”]+)["”]|(\S+)')
"""A phrase in quotes, or a word."""

# Of the sessions in `page`.
SUMMARIES = """
    SELECT
        page.* EXCLUDE (created_at, parent), parents.key AS parent, coalesce(messages, 0) AS messages,
        epoch(page.created_at) AS created_at, epoch(coalesce(last_said, page.created_at)) AS updated_at,
        coalesce(tokens_in, 0) AS input_tokens, coalesce(tokens_out, 0) AS output_tokens
    FROM page
    LEFT JOIN (
        SELECT subject, count(*) AS messages, max(time) AS last_said
        FROM messages SEMI JOIN page USING (subject)
        GROUP BY subject
    ) USING (subject)
    LEFT JOIN (
        SELECT subject, sum(input_tokens) AS tokens_in, sum(output_tokens) AS tokens_out
        FROM usage SEMI JOIN page USING (subject)
        GROUP BY subject
    ) USING (subject)
    LEFT JOIN sessions AS parents ON parents.subject = page.parent
"""
SESSION_PAGE = f"""
    WITH page AS (
        FROM sessions
        WHERE first_seq > $after AND ($agent_id IS NULL OR agent_id = $agent_id)
        ORDER BY first_seq
        LIMIT $limit
    )
    {SUMMARIES}
    ORDER BY page.first_seq
"""
# The outer join leaves a row with the total even where the page is empty.
FOUND_SESSIONS = f"""
    WITH activity AS (
        SELECT
            subject,
            max(seq) AS last_seq,
            max(seq) FILTER (role <> 'tool' AND text <> '') AS last_said,
            max(seq) FILTER ({{text_matches}}) AS last_match
        FROM messages
        GROUP BY subject
    ), found AS (
        SELECT sessions.*, coalesce(last_seq, first_seq) AS last_seq, coalesce(last_match, last_said) AS snippet_seq
        FROM sessions LEFT JOIN activity USING (subject)
        WHERE ($agent_id IS NULL OR agent_id = $agent_id)
            AND ($key IS NULL OR key = $key)
            AND ($parent IS NULL OR parent = $parent)
            AND (last_match IS NOT NULL OR {{key_matches}})
    ), page AS (
        FROM found ORDER BY last_seq DESC LIMIT $limit OFFSET $offset
    ), summaries AS ({SUMMARIES}), costs AS (
        SELECT subject, round(sum(usd), 12) AS usd
        FROM spending JOIN page USING (subject)
        WHERE seq > first_seq AND outcome <> 'failed'
        GROUP BY subject
    ), snippets AS (
        SELECT
            seq,
            greatest(instr(lower(text), lower($first_word)) - {BEFORE_THE_MATCH}, 1) AS start,
            if(start > 1, '…', '') || substr(text, start, {SNIPPET_LENGTH})
                || if(length(text) >= start + {SNIPPET_LENGTH}, '…', '') AS snippet
        FROM messages SEMI JOIN page ON seq = snippet_seq
        -- Imported messages share an event.
        QUALIFY 1 = row_number() OVER (
            PARTITION BY seq ORDER BY ({{text_matches}}) DESC, role <> 'tool' AND text <> '' DESC, time DESC
        )
    )
    SELECT total, summaries.*, if(costs.subject IS NULL, 0, usd) AS usd, coalesce(snippet, '') AS snippet
    FROM (SELECT count(*) AS total FROM found)
    LEFT JOIN summaries ON true
    LEFT JOIN costs ON costs.subject = summaries.subject
    LEFT JOIN snippets ON seq = snippet_seq
    ORDER BY last_seq DESC
"""
ROW_COUNTS = """
    SELECT
        (SELECT count(*) FROM sessions) AS sessions,
        (SELECT count(*) FROM messages) AS messages,
        (SELECT count(*) FROM usage) AS model_calls
"""


def session_page(connection: DuckDBPyConnection, request: SessionListRequest) -> SessionPage:
    """Returns one page of all sessions, oldest first."""
    return SessionPage.model_validate(
        {"sessions": rows_as_dicts(connection.execute(SESSION_PAGE, dict(request)))}
    )


def find_sessions(connection: DuckDBPyConnection, request: SessionSearchRequest) -> FoundSessions:
    """Returns the sessions whose key or messages hold some words, the most recently active first."""
    terms = (phrase or word for phrase, word in TERM.findall(request.text))
    words = {f"word{number}": term for number, term in enumerate(terms)}

    def holds_the_words(column: str) -> str:
        return " AND ".join(f"contains(lower({column}), lower(${name}))" for name in words)

    query = FOUND_SESSIONS.format(
        text_matches=holds_the_words("text") or "false", key_matches=holds_the_words("key") or "true"
    )
    parent = None if request.parent is None else subjects.session(request.parent)
    values = request.model_dump(exclude={"text"}) | {"parent": parent, "first_word": words.get("word0", "")}
    rows = rows_as_dicts(connection.execute(query, values | words))
    return FoundSessions.model_validate(
        {"total": rows[0]["total"], "sessions": [row for row in rows if row["key"] is not None]}
    )


def row_counts(connection: DuckDBPyConnection) -> RowCounts:
    return RowCounts.model_validate(rows_as_dicts(connection.execute(ROW_COUNTS))[0])


def rows_as_dicts(result: DuckDBPyConnection) -> list[dict[str, object]]:
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]
