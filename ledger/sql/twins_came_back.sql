SELECT ledger_twin_came_back(%(id)s) AS twin
