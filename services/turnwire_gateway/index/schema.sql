-- All that users, models and tools wrote is in `bodies`. Its rows are appended, overwritten in
-- place with zeros, and deleted only from the oldest end. Deleting from the middle would make
-- SQLite move the neighbours, and leave copies of them that a later erasure does not reach.
CREATE TABLE bodies (
    event INTEGER PRIMARY KEY,
    preview BLOB NOT NULL,
    user BLOB NOT NULL,
    request BLOB NOT NULL,
    json BLOB NOT NULL
);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    time REAL NOT NULL,
    trace_id TEXT NOT NULL
);
CREATE INDEX events_in_order ON events (conversation, seq);
CREATE INDEX events_by_age ON events (time);

CREATE TABLE conversations (
    id INTEGER PRIMARY KEY,
    client TEXT NOT NULL,
    name TEXT NOT NULL,
    seq INTEGER NOT NULL,
    updated REAL NOT NULL,
    state TEXT NOT NULL,
    turn_state TEXT NOT NULL,  -- What `state` is while no call and no message waits.
    agent TEXT,
    open_turn TEXT,  -- Its traceparent, which tells its end from that of a queued turn.
    last_message INTEGER,
    user_event INTEGER,
    UNIQUE (name, client)
);
CREATE INDEX conversations_by_age ON conversations (updated, name, client);
CREATE INDEX conversations_by_state ON conversations (state, updated, name, client)
    WHERE state != 'completed';

CREATE TABLE open_calls (
    event INTEGER PRIMARY KEY,
    call_id TEXT NOT NULL UNIQUE,
    since REAL NOT NULL,
    type TEXT NOT NULL,  -- Of the event, which began the call's present wait.
    executor TEXT,
    call_event INTEGER NOT NULL,  -- This one has its arguments and, once it is sent, `executor`.
    call_type TEXT NOT NULL,
    called REAL NOT NULL,
    latest_event INTEGER NOT NULL,  -- This one has its expiry.
    in_background INTEGER NOT NULL,
    turn INTEGER,
    conversation INTEGER NOT NULL,
    client TEXT NOT NULL
);
CREATE INDEX inbox ON open_calls (since, call_id, client) WHERE type = 'approval.requested';
CREATE INDEX open_calls_by_conversation ON open_calls (conversation);

-- The calls of hooks that are delayed.
CREATE TABLE open_hooks (
    event INTEGER PRIMARY KEY,
    wait_id TEXT NOT NULL UNIQUE,
    since REAL NOT NULL,
    executor TEXT NOT NULL,
    answered TEXT,  -- The call whose answer it holds.
    turn INTEGER,
    client TEXT NOT NULL
);

-- Whom each call waits for now.
CREATE VIEW waits AS
SELECT type, executor, since, turn, client FROM open_calls
WHERE call_id NOT IN (SELECT answered FROM open_hooks WHERE answered NOT NULL)
UNION ALL SELECT 'tool.called', executor, since, turn, client FROM open_hooks;

-- The messages that wait for their time, or in the queue.
CREATE TABLE held (
    event INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,
    turn TEXT NOT NULL,  -- Its traceparent.
    type TEXT NOT NULL
);
CREATE INDEX held_by_conversation ON held (conversation);

-- The events of each call that ended `outcome_unknown` or moved to the background.
CREATE TABLE unknown_outcomes (
    event INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,
    tool TEXT NOT NULL
);
CREATE INDEX unknown_outcomes_by_tool ON unknown_outcomes (conversation, tool);

-- The calls that ended `outcome_unknown`, until a late result or a person says what happened.
CREATE TABLE unsettled (
    event INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,
    call_id TEXT NOT NULL,
    since REAL NOT NULL,
    turn INTEGER,
    client TEXT NOT NULL,
    UNIQUE (conversation, call_id)  -- A fork has its original's call ids.
);

CREATE TABLE turns (
    id INTEGER PRIMARY KEY,  -- That of its first event.
    client TEXT NOT NULL,
    conversation INTEGER NOT NULL,
    request INTEGER NOT NULL,  -- A hash, as is `trace`.
    trace INTEGER NOT NULL,
    tiebreak INTEGER NOT NULL,  -- Orders the turns of one time, alike on every replica.
    time REAL NOT NULL,
    event INTEGER NOT NULL,  -- It has that time: its ending, and until then its first event.
    state TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    code TEXT,
    due REAL,  -- When Kafka took its message, or its `not_before`.
    seconds REAL,
    tokens INTEGER NOT NULL,
    message INTEGER,  -- The event that has its preview.
    marks TEXT NOT NULL  -- A hash for each agent, model, executor, tool and outcome in it.
);
CREATE INDEX turns_by_conversation ON turns (conversation, request);
CREATE INDEX turns_by_request ON turns (request);
CREATE INDEX turns_by_trace ON turns (trace);
CREATE INDEX turns_by_time ON turns (time, tiebreak);
CREATE INDEX turns_not_completed ON turns (time, tiebreak) WHERE state != 'completed';

CREATE TABLE totals (
    step_s INTEGER,
    start INTEGER,
    client TEXT,
    agent TEXT,
    model TEXT,
    code TEXT,  -- Empty, unless this row counts failed turns.
    turns INTEGER NOT NULL,
    cancelled INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    durations BLOB NOT NULL,
    PRIMARY KEY (step_s, start, client, agent, model, code)
) WITHOUT ROWID;

CREATE TABLE results (
    event INTEGER PRIMARY KEY,
    client TEXT NOT NULL,
    tool TEXT NOT NULL,
    status TEXT NOT NULL,
    time REAL NOT NULL,
    agent TEXT NOT NULL,
    executor TEXT,
    answered_by TEXT,  -- `approval` if the call got no further.
    seconds REAL
);
CREATE INDEX results_by_age ON results (client, time);

-- The last record that was read from each partition.
CREATE TABLE bookmarks (
    topic TEXT,
    partition INTEGER,
    offset INTEGER NOT NULL,
    timestamp INTEGER NOT NULL,
    PRIMARY KEY (topic, partition)
) WITHOUT ROWID;

CREATE TRIGGER forget AFTER DELETE ON events BEGIN
    UPDATE bodies SET preview = zeroblob(length(preview)), user = zeroblob(length(user)),
        request = zeroblob(length(request)), json = zeroblob(length(json))
        WHERE event = old.id;
    DELETE FROM open_calls WHERE event = old.id;
    DELETE FROM open_hooks WHERE event = old.id;
    DELETE FROM held WHERE event = old.id;
    DELETE FROM unknown_outcomes WHERE event = old.id;
    DELETE FROM unsettled WHERE event = old.id;
    DELETE FROM results WHERE event = old.id;
END;
