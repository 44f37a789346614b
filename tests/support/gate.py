"""SQL that goes round the application, and the check that the database refuses it."""

import pytest
from django.db import IntegrityError, connection, transaction

# With the version and history in order, so that only the rule under test can refuse.
NOTED = """
    INSERT INTO ledger_history (service_id, intent_id, version, event, to_state, actor, detail)
    SELECT service_id, id, version + 1, 'retried', '{0}', 'intruder', '{{}}' FROM ledger_intent;
    UPDATE ledger_intent SET version = version + 1, state = '{0}'
"""

DECIDED = """
    INSERT INTO reconciliation_decision (intent_id, version, action, evidence_id, reason,
        decided_by, needs_approval, closed_reason, status, reviewed_by, review_reason, replace_to)
    SELECT id, version, '{}', (SELECT max(id) FROM reconciliation_evidence), 'why', '{}', {}, '',
        'applied', '{}', '', '' FROM ledger_intent
"""


def refused(sql, why="onceward|violates"):
    with pytest.raises(IntegrityError, match=why), transaction.atomic():
        connection.cursor().execute(sql)
