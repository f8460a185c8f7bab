-- A desk's state just before a cycle, from which a backtest can go on. A migration of `ledgers.setup` or
-- `ledgers.state` must treat the columns of those names here alike.
CREATE TABLE checkpoints (
    ledger_id       text NOT NULL REFERENCES ledgers,
    -- The close of the bar that the cycle decided on.
    time            timestamptz NOT NULL,
    revision        integer NOT NULL,
    members         text[] NOT NULL,
    setup           json NOT NULL,
    state           json NOT NULL,
    stops           json NOT NULL,
    memories        json NOT NULL,
    council         text,
    -- The `seq` of the latest rows that the state includes.
    last_fill       bigint NOT NULL,
    last_payment    bigint NOT NULL,
    last_transfer   bigint NOT NULL,
    PRIMARY KEY (ledger_id, time)
);

-- What a desk has measured of its own drift, on each UTC day.
CREATE TABLE drift_reports (
    ledger_id   text NOT NULL REFERENCES ledgers,
    day         date NOT NULL,
    -- A worker claims the day's work by setting this.
    claimed     timestamptz NOT NULL,
    body        json,
    problem     text,
    -- On how many measurements in a row the gap has been past its limit, and whether the owner has been told.
    streak      integer NOT NULL DEFAULT 0,
    alerted     boolean NOT NULL DEFAULT false,
    PRIMARY KEY (ledger_id, day)
);
