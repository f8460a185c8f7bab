-- Gives each stored trade its `funding` and its `rate`, which were in its profit and recorded nowhere.
-- The funding is what the profit holds beyond prices and fees. The rate is that of the fill which closed the trade.
WITH currencies AS MATERIALIZED (
    SELECT id AS ledger_id, replace(state::text, '\u0000', '\ufffd')::json->>'currency' AS currency FROM ledgers
), old AS (
    SELECT ledger_id, seq, trade.*, split_part(split_part(symbol, '/', 2), ':', 1) <> currency AS converted
    FROM trades JOIN currencies USING (ledger_id), json_to_record(replace(body::text, '\u0000', '\ufffd')::json) AS trade (
        symbol text, direction integer, opened timestamptz, closed timestamptz, quantity numeric,
        entry_price numeric, exit_price numeric, pnl numeric, fees numeric, return_pct numeric, funding text
    )
    WHERE funding IS NULL
), paid AS MATERIALIZED (
    SELECT ledger_id, symbol, (body->>'time')::timestamptz AS time FROM payments
), funded AS (
    SELECT ledger_id, seq, round(pnl + fees - direction * quantity * (exit_price - entry_price), 8) AS amount FROM old
    WHERE EXISTS (
        SELECT FROM paid
        WHERE (paid.ledger_id, paid.symbol) = (old.ledger_id, old.symbol) AND time > opened AND time <= closed
    )
), rates AS (
    SELECT ledger_id, symbol, (body->'fill'->>'time')::timestamptz AS closed, min(body->>'rate') AS rate
    FROM fills WHERE (ledger_id, symbol) IN (SELECT ledger_id, symbol FROM old WHERE converted) GROUP BY 1, 2, 3
), parts AS (
    SELECT ledger_id, seq, trim_scale(coalesce(amount, 0))::text AS funding, coalesce(
        rate, CASE WHEN converted THEN (100 * pnl / nullif(return_pct * quantity * entry_price, 0))::text END, '1'
    ) AS rate
    FROM old LEFT JOIN funded USING (ledger_id, seq) LEFT JOIN rates USING (ledger_id, symbol, closed)
)
UPDATE trades SET body = (left(body::text, -1) || format(',"funding":"%s","rate":"%s"}', funding, rate))::json
FROM parts WHERE (parts.ledger_id, parts.seq) = (trades.ledger_id, trades.seq) AND (funding, rate) <> ('0', '1');
