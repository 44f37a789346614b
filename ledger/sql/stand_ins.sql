-- For each row, the newest twin or look-alike that a retry of it might duplicate.
SELECT id, ledger_stand_in(i, %(even_failed)s) AS twin
FROM ledger_intent i WHERE id = ANY(%(ids)s::uuid[])
