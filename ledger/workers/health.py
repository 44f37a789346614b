"""Whether the database could take a submission now, and if not, why."""

from django.db import Error, connection

from ledger import db

# A standby refuses the lock, as it would refuse a submission.
_MAY_WRITE = "SELECT FROM ledger_intent LIMIT 0 FOR KEY SHARE"
# A full disk still takes an update that fits in its page. This spills 1 MiB to a new file beside
# the tables instead, which needs no privilege and leaves nothing behind.
_HAS_SPACE = """
    SET LOCAL work_mem = '64kB'; SET LOCAL temp_tablespaces = '';
    SELECT count(*) FROM unnest(array_fill(repeat('x', 1024), ARRAY[1024]))
"""
_REASONS = {
    "25006": "it is read-only, or a standby",
    "42501": "its role may not write to the ledger",
    "53100": "its disk is full",
    "53200": "it is out of memory",
    "53400": "it has reached a limit on disk space",
    "58030": "its disk cannot be written to",
}


def fault() -> str | None:
    """Why it could not, in our own words: anyone may ask, and PostgreSQL's name paths and hosts."""
    try:
        with connection.cursor() as cursor:
            # Statements that are sent together share a transaction, which ends the settings.
            cursor.execute(f"{_MAY_WRITE}; {_HAS_SPACE}")
    except Error as error:
        if isinstance(error.__cause__, db.Unusable):
            return f"it {error.__cause__}"
        return _REASONS.get(getattr(error.__cause__, "sqlstate", ""), "it is not answering")
    return None
