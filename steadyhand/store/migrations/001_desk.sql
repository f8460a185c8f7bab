-- Documents are `json`, not `jsonb`: the order of a ledger's positions is the order in which the guard acts on them.

CREATE TABLE ledgers (
    id          text PRIMARY KEY,
    desk        text NOT NULL UNIQUE,
    kind        text NOT NULL CHECK (kind IN ('paper', 'live', 'replay')),
    created     timestamptz NOT NULL DEFAULT now(),
    revision    integer NOT NULL DEFAULT 0,
    setup       json NOT NULL,
    -- A replay's config, data and span. It is cleared when the replay ends, so only an unfinished one is resumed.
    resume_key  text UNIQUE,
    state       json NOT NULL,
    health      json,
    guarded     timestamptz
);

CREATE TABLE intents (
    ledger_id   text NOT NULL REFERENCES ledgers,
    client_id   text NOT NULL,
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    symbol      text NOT NULL,
    role        text NOT NULL,
    working     boolean NOT NULL,
    cycle       text,
    body        json NOT NULL,
    PRIMARY KEY (ledger_id, client_id)
);
-- One writer: for each symbol one entry, one exit and one stop of the trading book, and one order of the core holdings.
CREATE UNIQUE INDEX one_working_intent ON intents (ledger_id, symbol, role) WHERE working;
CREATE INDEX intents_of_cycle ON intents (cycle) WHERE cycle IS NOT NULL;

CREATE TABLE fills (
    ledger_id   text NOT NULL REFERENCES ledgers,
    client_id   text NOT NULL,
    symbol      text NOT NULL,
    trade_id    text NOT NULL,
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    body        json NOT NULL,
    PRIMARY KEY (ledger_id, client_id, symbol, trade_id)
);

CREATE TABLE payments (
    ledger_id   text NOT NULL REFERENCES ledgers,
    symbol      text NOT NULL,
    payment_id  text NOT NULL,
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    body        json NOT NULL,
    PRIMARY KEY (ledger_id, symbol, payment_id)
);

CREATE TABLE trades (
    ledger_id   text NOT NULL REFERENCES ledgers,
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    body        json NOT NULL,
    PRIMARY KEY (ledger_id, seq)
);

CREATE TABLE events (
    ledger_id   text NOT NULL REFERENCES ledgers,
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    time        timestamptz NOT NULL,
    kind        text NOT NULL,
    message     text NOT NULL,
    alert       boolean NOT NULL,
    PRIMARY KEY (ledger_id, seq)
);

CREATE TABLE equity (
    ledger_id   text NOT NULL REFERENCES ledgers,
    time        timestamptz NOT NULL,
    equity      numeric NOT NULL,
    invested    boolean NOT NULL,
    PRIMARY KEY (ledger_id, time)
);

CREATE TABLE cycles (
    id          text PRIMARY KEY,
    ledger_id   text NOT NULL REFERENCES ledgers,
    -- The close of the bar that is decided on.
    time        timestamptz NOT NULL,
    outcome     text NOT NULL DEFAULT 'running',
    error       text,
    level       integer NOT NULL DEFAULT 0,
    vetoes      text[] NOT NULL DEFAULT '{}',
    results     json NOT NULL DEFAULT '{}',
    started     timestamptz NOT NULL DEFAULT now(),
    ended       timestamptz,
    UNIQUE (ledger_id, time)
);

CREATE TABLE agent_outputs (
    ledger_id   text NOT NULL REFERENCES ledgers,
    time        timestamptz NOT NULL,
    agent       text NOT NULL,
    body        json NOT NULL,
    PRIMARY KEY (ledger_id, time, agent)
);

CREATE TABLE agent_memory (
    ledger_id   text NOT NULL REFERENCES ledgers,
    agent       text NOT NULL,
    symbol      text NOT NULL,
    -- A memory made with other parameters is not used.
    parameters  text NOT NULL,
    bar         bigint NOT NULL,
    reading     json NOT NULL,
    PRIMARY KEY (ledger_id, agent, symbol)
);

CREATE TABLE candles (
    source      text COLLATE "C" NOT NULL,
    symbol      text COLLATE "C" NOT NULL,
    timeframe   text COLLATE "C" NOT NULL,
    -- The bar's open, in seconds since the epoch.
    time        bigint NOT NULL,
    open        float8 NOT NULL,
    high        float8 NOT NULL,
    low         float8 NOT NULL,
    close       float8 NOT NULL,
    volume      float8 NOT NULL,
    PRIMARY KEY (source, symbol, timeframe, time)
);

CREATE TABLE funding_rates (
    source      text NOT NULL,
    symbol      text NOT NULL,
    time        bigint NOT NULL,
    rate        float8 NOT NULL,
    PRIMARY KEY (source, symbol, time)
);

-- Kraken wants each call on a key to carry a higher number than the last, whichever process makes it.
CREATE SEQUENCE nonces;

-- The paper venue's own state. Only the venue reads it, and it never shares a transaction with the ledger's writes.
CREATE TABLE paper_accounts (
    ledger_id   text PRIMARY KEY,
    state       json NOT NULL
);

CREATE TABLE paper_orders (
    ledger_id   text NOT NULL REFERENCES paper_accounts,
    client_id   text NOT NULL,
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    body        json NOT NULL,
    PRIMARY KEY (ledger_id, client_id, seq)
);
