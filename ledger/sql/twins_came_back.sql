-- A twin that this row was to stand in for, and whose failure no longer holds.
SELECT ledger_twin_came_back(%(id)s) AS twin
