"""Adding new entries to the hash chain.

A trigger lists each entry as unsealed in the entry's own transaction. So the chain's order is the
order in which they were seen committed, and one that commits late is simply sealed later.
"""

from datetime import timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import Min

from console.audit import keys, pack_check, records, seals
from console.models import Checkpoint, Unsealed
from ledger import db

ENTRIES_AT_ONCE = 5000
# An entry's own time is never this much older than its place in the list.
BACKDATED = timedelta(hours=1)
# Sealed in place of a digest, so that the chain itself remembers what was wrong.
WAS_MISSING, WAS_BACKDATED = bytes(32), bytes([1]) * 32

# A range, because the planner takes this table for empty, and would match a list row by row.
_TAKE = """
    WITH taken AS (
        DELETE FROM console_unsealed WHERE id <= (
            SELECT max(id) FROM (
                SELECT id, sum(cardinality(entry_ids)) OVER (ORDER BY id)
                           - cardinality(entry_ids) + 1 AS first_place
                FROM console_unsealed ORDER BY id LIMIT %(most)s) oldest
            WHERE first_place <= %(most)s)
        RETURNING *)
    SELECT kind, entry_id, at FROM taken, unnest(entry_ids) WITH ORDINALITY e(entry_id, place)
    ORDER BY id, place
"""


def is_needed() -> bool:
    return Unsealed.objects.aggregate(first=Min("id"))["first"] is not None


def seal(*, rounds: int = 1_000_000) -> None:
    for _ in range(rounds):
        if _seal_some() < ENTRIES_AT_ONCE:
            return


def describe(checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        "position": checkpoint.position,
        "link": checkpoint.link,
        "at": checkpoint.at.isoformat(),
        "key": checkpoint.key,
        "signature": checkpoint.signature,
    }


@transaction.atomic
def _seal_some() -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('onceward sealing'))")
        cursor.execute(_TAKE, {"most": ENTRIES_AT_ONCE})
        waiting = cursor.fetchall()
        if not waiting:
            return 0
        found = records.fetch_mixed([(kind, entry_id) for kind, entry_id, _ in waiting])
        last = Checkpoint.objects.order_by("position").last()
        position, link = (
            (last.position, bytes.fromhex(last.link)) if last else (0, pack_check.START)
        )
        # A removed checkpoint must not stop sealing. Verification will name the gap.
        position = max(position, seals.last_position())
        sealed = []
        for kind, entry_id, listed_at in waiting:
            record = found.get((kind, entry_id))
            digest = record.digest if record else WAS_MISSING
            if record and record.at < listed_at - BACKDATED:
                digest = WAS_BACKDATED
            position += 1
            link = pack_check.next_link(link, position, digest)
            sealed.append(seals.Seal(position, kind, entry_id, digest, keys.mark(link)))
    seals.store(sealed)
    checkpoint = Checkpoint(position=position, link=link.hex(), at=db.now(), key=keys.public())
    checkpoint.signature = keys.sign(pack_check.statement(describe(checkpoint)))
    checkpoint.save(force_insert=True)
    return len(waiting)
