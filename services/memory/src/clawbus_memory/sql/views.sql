-- What `clawbus sql` shows, as docs/reference/sql.md describes it. `stored` has the tables of ../projection/schema.sql.

CREATE SCHEMA parts;

-- The ledger outlives a forgotten session, and a new one may have taken its key.
CREATE VIEW parts.charges AS
SELECT spending.* REPLACE (if(outcome = 'failed', 0, usd) AS usd), key AS session_key
FROM stored.spending
LEFT JOIN stored.sessions ON sessions.subject = spending.subject AND first_seq < seq;

CREATE VIEW sessions AS
SELECT
    own.key, own.agent_id, own.audience, parents.key AS parent, own.forked_at, own.created_at,
    coalesce(last_said, own.created_at) AS updated_at,
    coalesce(messages, 0) AS messages,
    if(session_key IS NULL, 0, usd) AS usd
FROM stored.sessions AS own
LEFT JOIN stored.sessions AS parents ON parents.subject = own.parent
LEFT JOIN (
    SELECT subject, count(*) AS messages, max(time) AS last_said FROM stored.messages GROUP BY subject
) AS said ON said.subject = own.subject
LEFT JOIN (
    SELECT session_key, round(sum(usd), 12) AS usd FROM parts.charges GROUP BY session_key
) ON session_key = own.key;

CREATE VIEW messages AS
SELECT seq, time, key AS session_key, agent_id, messages.audience, cause, role, author, text
FROM stored.messages JOIN stored.sessions USING (subject);

CREATE VIEW model_calls AS
SELECT
    asked.seq, asked.time, key AS session_key, sessions.agent_id, asked.audience, asked.cause,
    split_part(asked.request, '.', 1) AS turn, asked.request, asked.name AS model,
    result.outcome, result.reason, epoch(result.time - asked.time) AS seconds,
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
    if(charged.request IS NULL AND result.seq IS NOT NULL, 0, usd) AS usd
FROM (FROM stored.events WHERE type = 'model.requested') AS asked
JOIN stored.sessions USING (subject)
LEFT JOIN (
    FROM stored.events WHERE type IN ('model.responded', 'model.failed', 'request.abandoned')
) AS result USING (subject, request)
LEFT JOIN stored.usage ON usage.seq = result.seq
LEFT JOIN (
    SELECT session_key, request, round(sum(usd), 12) AS usd FROM parts.charges GROUP BY ALL
) AS charged ON charged.session_key = key AND charged.request = asked.request;

-- A call is requested again once it is approved. Its time counts from then.
CREATE VIEW tool_calls AS
SELECT
    asked.seq, asked.time, key AS session_key, agent_id, asked.audience, asked.cause,
    split_part(asked.request, '.', 1) AS turn, asked.request, asked.name AS tool, arguments::JSON AS arguments,
    result.outcome, epoch(result.time - asked.time) AS seconds, text AS result
FROM (
    FROM stored.events WHERE type = 'tool.requested' QUALIFY seq = max(seq) OVER (PARTITION BY subject, request)
) AS asked
JOIN stored.sessions USING (subject)
LEFT JOIN stored.tool_arguments USING (subject, request)
LEFT JOIN (FROM stored.events WHERE type IN ('tool.finished', 'request.abandoned')) AS result USING (subject, request)
LEFT JOIN (FROM stored.messages WHERE role = 'tool') AS messages ON messages.seq = result.seq;

CREATE VIEW turns AS
SELECT
    started.seq, started.time, key AS session_key, agent_id, audience, cause, steps.turn,
    outcome_of_turn AS outcome, reason_of_turn AS reason, epoch(ended_at - started.time) AS seconds,
    model_calls, tool_calls, if(charged.turn IS NULL, 0, usd) AS usd
FROM (FROM stored.events WHERE type = 'turn.started') AS started
JOIN (SELECT subject, key, agent_id FROM stored.sessions) USING (subject)
JOIN (
    SELECT
        subject, split_part(request, '.', 1) AS turn,
        max(time) FILTER (type = 'turn.ended') AS ended_at,
        max(outcome) FILTER (type = 'turn.ended') AS outcome_of_turn,
        max(reason) FILTER (type = 'turn.ended') AS reason_of_turn,
        count(*) FILTER (type = 'model.requested') AS model_calls,
        count(DISTINCT request) FILTER (type = 'tool.requested') AS tool_calls
    FROM stored.events
    WHERE type IN ('turn.started', 'turn.ended', 'model.requested', 'tool.requested')
    GROUP BY ALL
) AS steps ON steps.subject = started.subject AND steps.turn = started.request
LEFT JOIN (
    SELECT session_key, split_part(request, '.', 1) AS turn, round(sum(usd), 12) AS usd
    FROM parts.charges GROUP BY ALL
) AS charged ON charged.session_key = key AND charged.turn = steps.turn;

CREATE VIEW spending AS
SELECT
    seq, time, day, session_key, agent_id, audience, cause, model, purpose, outcome,
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, usd, saved_usd
FROM parts.charges
WHERE outcome <> 'failed';

CREATE VIEW events AS
SELECT seq, time, key AS session_key, agent_id, events.audience, cause, type, subject, trace_id
FROM stored.events LEFT JOIN stored.sessions USING (subject);
