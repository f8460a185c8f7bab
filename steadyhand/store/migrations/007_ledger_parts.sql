-- A ledger's risk state, allocation state and cursors each become an object of their own.
-- This uses `json` throughout, since `jsonb` would reorder the positions. Postgres cannot take apart JSON that holds a NUL.
WITH fields AS (
    SELECT id, key, value, place
    FROM ledgers, json_each(replace(state::text, '\u0000', '\ufffd')::json) WITH ORDINALITY AS field (key, value, place)
), moves (key, part, name) AS (
    VALUES ('charged_until', 'cursors', 'charges_read_until'),
           ('charges', 'cursors', 'booked_charges'),
           ('held', 'cursors', 'closed_position_spans'),
           ('searched', 'cursors', 'orders_read_until'),
           ('adoptions', 'cursors', 'order_recoveries'),
           ('sequence', 'cursors', 'guard_order_count'),
           ('equity_bar', 'cursors', 'last_equity_bar'),
           ('scores', 'allocation', 'owner_scores'),
           ('rebalanced', 'allocation', 'last_rebalance'),
           ('slicing', 'allocation', 'rebalance_unfinished'),
           ('netted', 'account', 'netted_positions')
), members (id, part, name, value) AS (
    SELECT id, part, name, value FROM fields JOIN moves USING (key)
    UNION ALL
    SELECT id, replace(old.key, 'standing', 'risk'), replace(member.key, 'short_since', 'shortfall_since'), member.value
    FROM (SELECT * FROM fields WHERE key IN ('standing', 'account')) AS old, json_each(old.value) AS member
), regrouped AS (
    SELECT * FROM fields WHERE key NOT IN ('standing', 'account') AND key NOT IN (SELECT key FROM moves)
    UNION ALL
    SELECT id, part, json_object_agg(name, value), NULL FROM members GROUP BY id, part
)
UPDATE ledgers SET state = new.state
FROM (SELECT id, json_object_agg(key, value ORDER BY place) AS state FROM regrouped GROUP BY id) AS new
WHERE new.id = ledgers.id;

-- An older worker that still runs would read no risk state, and write back an empty one: no halt, and no peak.
ALTER TABLE ledgers ADD CONSTRAINT restart_this_worker_on_the_new_version CHECK (strpos(state::text, '"cursors"') > 0);
