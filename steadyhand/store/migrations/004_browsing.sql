-- The orders of one position, from its entry on.
CREATE INDEX intents_of_symbol ON intents (ledger_id, symbol, seq);
-- What each model has cost, without reading its prompts.
CREATE INDEX llm_costs ON llm_calls (ledger_id, model) INCLUDE (cost_usd);
