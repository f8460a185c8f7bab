-- What was added to a desk's capital or taken from it. The id is the command's, so a command that is retried acts once.
CREATE TABLE transfers (
    ledger_id   text NOT NULL REFERENCES ledgers,
    id          text NOT NULL,
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    body        json NOT NULL,
    PRIMARY KEY (ledger_id, id)
);
