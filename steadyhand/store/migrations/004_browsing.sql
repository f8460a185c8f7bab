-- The orders of one position, from its entry on.
CREATE INDEX intents_of_symbol ON intents (ledger_id, symbol, seq);
