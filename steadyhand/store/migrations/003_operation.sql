-- How far each destination has been told of a ledger's alerts and fills. Its URL is a secret and is not stored.
CREATE TABLE alert_channels (
    ledger_id   text NOT NULL REFERENCES ledgers,
    channel     text NOT NULL,
    last_event  bigint NOT NULL,
    last_fill   bigint NOT NULL,
    -- A worker claims the channel by moving this forward. It also spaces messages and retries.
    not_before  timestamptz NOT NULL DEFAULT now(),
    told        json NOT NULL DEFAULT '{}',
    failures    integer NOT NULL DEFAULT 0,
    problem     text,
    PRIMARY KEY (ledger_id, channel)
);
CREATE INDEX alerts_in_order ON events (ledger_id, seq) WHERE alert;
CREATE INDEX fills_in_sequence ON fills (ledger_id, seq);

ALTER TABLE cycles ADD pruned boolean NOT NULL DEFAULT false;
CREATE INDEX cycles_to_prune ON cycles (ledger_id, started) WHERE NOT pruned;
