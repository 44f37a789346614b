-- Rows that have failed already are work too. Each goes to the member who marked it failed, and
-- the rest are dealt out to the service's support staff or, if it has none, to its owners.
WITH members AS (
    SELECT r.content_object_id AS service_id, u.id, u.username, min(r.id) AS place,
           bool_or(p.codename = 'support') AS is_support
    FROM ledger_servicerole r
    JOIN auth_permission p ON p.id = r.permission_id AND p.codename IN ('support', 'owner')
    JOIN auth_user u ON u.id = r.user_id AND u.is_active
    GROUP BY 1, 2
), teams AS (
    SELECT service_id,
           coalesce(array_agg(id ORDER BY place) FILTER (WHERE is_support),
                    array_agg(id ORDER BY place)) AS people
    FROM members GROUP BY 1
), failed AS (
    SELECT i.id, i.service_id, i.channel_id, i.settled_at,
           row_number() OVER (PARTITION BY i.service_id ORDER BY i.id) - 1 AS turn,
           (SELECT actor FROM ledger_history h WHERE h.intent_id = i.id AND h.to_state = 'failed'
            ORDER BY h.version DESC LIMIT 1) AS failed_by
    FROM ledger_intent i WHERE i.state = 'failed'
)
INSERT INTO reconciliation_failure (
    intent_id, service_id, channel_id, owner_id, opened_at, dismissed_by, reason)
SELECT f.id, f.service_id, f.channel_id,
       coalesce(m.id, t.people[1 + mod(f.turn, cardinality(t.people))]), f.settled_at, '', ''
FROM failed f
LEFT JOIN members m ON m.service_id = f.service_id AND m.username = f.failed_by
LEFT JOIN teams t ON t.service_id = f.service_id;
