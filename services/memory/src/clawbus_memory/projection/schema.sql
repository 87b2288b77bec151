-- A projection made from any other text of this file is rebuilt. So when the same events should
-- give other rows in the same columns, raise this number: 1.
--
-- Rows are only appended, in one transaction with the position. No row can arrive twice, so there
-- are no keys, whose indexes would grow in memory with the log. `seq` is an event's place in the log.

CREATE TABLE sessions (
    first_seq BIGINT NOT NULL,
    subject VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    agent_id VARCHAR NOT NULL,
    audience VARCHAR,
    created_at TIMESTAMPTZ NOT NULL,
    parent VARCHAR,           -- its subject
    forked_at BIGINT,
    rerun BOOLEAN NOT NULL
);

-- Every event in outline. Turns, calls and failures are read from these.
CREATE TABLE events (
    seq BIGINT NOT NULL,
    subject VARCHAR NOT NULL,
    time TIMESTAMPTZ NOT NULL,
    audience VARCHAR,
    cause VARCHAR NOT NULL,
    type VARCHAR NOT NULL,
    trace_id VARCHAR,
    request VARCHAR,          -- the request that it makes or settles
    name VARCHAR,             -- the model, the tool, the channel or the job
    outcome VARCHAR,
    reason VARCHAR            -- why it went wrong
);

CREATE TABLE tool_arguments (
    seq BIGINT NOT NULL,
    subject VARCHAR NOT NULL,
    request VARCHAR NOT NULL,
    arguments VARCHAR NOT NULL
);

CREATE TABLE messages (
    seq BIGINT NOT NULL,
    subject VARCHAR NOT NULL,
    time TIMESTAMPTZ NOT NULL,
    audience VARCHAR,
    cause VARCHAR NOT NULL,
    id VARCHAR NOT NULL,      -- the channel's id for a user's message, otherwise the request's
    role VARCHAR NOT NULL,    -- user, assistant or tool
    author VARCHAR NOT NULL,  -- the sender's id, the model or the tool
    text VARCHAR NOT NULL
);

CREATE TABLE usage (
    seq BIGINT NOT NULL,
    subject VARCHAR,          -- none once the session is forgotten
    time TIMESTAMPTZ NOT NULL,
    audience VARCHAR,
    cause VARCHAR NOT NULL,
    agent_id VARCHAR,
    model VARCHAR NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL
);

-- One row for each settled call. `usd` is null where the price is not known.
CREATE TABLE spending (
    seq BIGINT NOT NULL,
    time TIMESTAMPTZ NOT NULL,
    day DATE NOT NULL,
    subject VARCHAR NOT NULL,
    request VARCHAR NOT NULL, -- empty outside a session
    agent_id VARCHAR NOT NULL,
    audience VARCHAR NOT NULL,
    cause VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    purpose VARCHAR NOT NULL,
    outcome VARCHAR NOT NULL,
    usd DOUBLE,
    output_usd DOUBLE NOT NULL,
    saved_usd DOUBLE NOT NULL,
    tokens BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL
);

-- One row.
CREATE TABLE position (
    schema_digest VARCHAR NOT NULL,
    seq BIGINT NOT NULL,
    mark VARCHAR NOT NULL
);
