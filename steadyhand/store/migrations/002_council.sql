CREATE EXTENSION IF NOT EXISTS vector;

CREATE TABLE llm_calls (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    ledger_id text NOT NULL,
    time timestamptz NOT NULL,
    role text NOT NULL,
    model text NOT NULL,
    asking integer NOT NULL,
    prompt_version text NOT NULL,
    instructions text NOT NULL,
    message text NOT NULL,
    chart text,
    outcome text NOT NULL,
    cost_usd numeric NOT NULL,
    reply text NOT NULL,
    detail text NOT NULL,
    tokens integer[] NOT NULL, -- input, output, cache write, cache read
    latency_seconds double precision NOT NULL,
    cached boolean NOT NULL
);
CREATE INDEX llm_calls_by_time ON llm_calls (ledger_id, time);

-- No vector index: an exact scan of a full bank takes milliseconds, and must find what the backtest finds.
CREATE TABLE lessons (
    ledger_id text NOT NULL,
    trade text COLLATE "C" NOT NULL,
    time timestamptz NOT NULL,
    used timestamptz NOT NULL,
    text text NOT NULL,
    signature text NOT NULL,
    embedding vector(384),
    PRIMARY KEY (ledger_id, trade)
);
ALTER TABLE lessons ALTER embedding SET STORAGE PLAIN;
CREATE INDEX lessons_unembedded ON lessons (ledger_id) WHERE embedding IS NULL;

-- What the council and the model selector carry from bar to bar. The bar before is kept, so a cycle can be run again.
CREATE TABLE council_memory (
    ledger_id text NOT NULL REFERENCES ledgers,
    agent text NOT NULL,
    time timestamptz NOT NULL,
    body json NOT NULL,
    PRIMARY KEY (ledger_id, agent, time)
);

-- The closed trades that have been reflected on. `trade` is the `seq` of a row of `trades`.
CREATE TABLE reflections (
    ledger_id text NOT NULL REFERENCES ledgers,
    trade bigint NOT NULL,
    outcome text NOT NULL,
    PRIMARY KEY (ledger_id, trade)
);
