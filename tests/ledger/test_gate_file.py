from django.db import connection, transaction

from tests.support.processes import ROOT

OURS = "~ '^(onceward|ledger|reconciliation|console)_'"
# Each part's definition, and how to drop it. Django's own checks of a column end in _check.
PARTS = f"""
    SELECT pg_get_triggerdef(oid), format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass)
    FROM pg_trigger WHERE NOT tgisinternal AND tgfoid::regproc::text {OURS}
    UNION ALL
    SELECT conname || pg_get_constraintdef(oid),
           format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)
    FROM pg_constraint
    WHERE contype = 'c' AND conname !~ '_check$' AND conrelid::regclass::text {OURS}
    UNION ALL
    SELECT pg_get_indexdef(indexrelid), format('DROP INDEX %s', indexrelid::regclass)
    FROM pg_index WHERE indisunique AND indpred IS NOT NULL AND indrelid::regclass::text {OURS}
    UNION ALL
    SELECT pg_get_functiondef(oid), format('DROP FUNCTION %s CASCADE', oid::regprocedure)
    FROM pg_proc WHERE oid::regproc::text {OURS}
"""


def test_the_gate_file_makes_exactly_what_the_migrations_made(ledger):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(PARTS)
        migrated = dict(cursor.fetchall())
        for drop in migrated.values():
            cursor.execute(drop)
        cursor.execute(PARTS)
        assert cursor.fetchall() == []
        cursor.execute((ROOT / "docs" / "gate.sql").read_text())
        cursor.execute(PARTS)
        from_the_file = dict(cursor.fetchall())
        transaction.set_rollback(True)
    assert len(migrated) > 70
    assert set(from_the_file) == set(migrated)
