-- The operator's commands, so that each acts once and an old one cannot undo a later one.
CREATE TABLE commands (
    ledger_id   text NOT NULL REFERENCES ledgers,
    id          text NOT NULL,
    name        text NOT NULL,
    -- By this database's clock.
    issued      timestamptz NOT NULL,
    PRIMARY KEY (ledger_id, id)
);

-- Signals that Temporal still holds are ordered against the commands that came before this table.
INSERT INTO commands
SELECT ledger_id, 'event-' || seq, kind, time FROM events
WHERE kind IN ('pause', 'resume', 'halt', 'flatten', 'reset') AND message LIKE 'the operator %' OR kind = 'restore';
