-- A twin that this row was to stand in for, and whose failure no longer holds. For a row with no
-- reference, the request that took its place.
SELECT CASE twin_hash WHEN '' THEN ledger_superseded_by(i) ELSE ledger_twin_came_back(id) END AS twin
FROM ledger_intent i WHERE id = %(id)s
