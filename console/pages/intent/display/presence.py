"""Who else has a row open, as far as their pages' polls for updates show."""

from datetime import timedelta

from django.contrib.auth.models import User

from ledger import db
from ledger.models import Intent

# A page asks every three seconds, and not at all from a hidden tab.
GONE_AFTER = timedelta(seconds=15)

_VISIT = """
    WITH gone AS (
        DELETE FROM console_viewer WHERE person_id = %(person)s AND intent_id <> %(intent)s
           AND at < statement_timestamp() - %(gone_after)s
    ), here AS (
        INSERT INTO console_viewer (person_id, intent_id) VALUES (%(person)s, %(intent)s)
        ON CONFLICT (intent_id, person_id) DO UPDATE SET at = excluded.at
    )
    SELECT username FROM console_viewer JOIN auth_user u ON u.id = person_id
    WHERE intent_id = %(intent)s AND person_id <> %(person)s
      AND at >= statement_timestamp() - %(gone_after)s
"""


def others(intent: Intent, person: User) -> list[str]:
    """Notes that this person is here too."""
    here = db.query(_VISIT, person=person.id, intent=intent.id, gone_after=GONE_AFTER)
    return sorted(viewer["username"] for viewer in here)
