"""What is sealed of each kind of entry.

These lists are a stored format: a column that is added to a table later is not added here. They
leave out only content that an erasure may remove. They live here, and not in the database, so that
whoever can edit the database cannot redefine them.
"""

import enum
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from django.db import connection

from ledger import db


class Kind(enum.IntEnum):
    HISTORY = 1
    EVIDENCE = 2
    DECISION = 3
    REVIEW = 4
    SUPPRESSION = 5
    CHANGE = 6

    def __str__(self) -> str:
        return self.name.lower()


class Source(NamedTuple):
    table: str
    time: str
    columns: str
    where: str = "true"


SOURCES = {
    Kind.HISTORY: Source(
        "ledger_history",
        "at",
        "service_id channel_id intent_id version event from_state to_state actor reason detail",
    ),
    Kind.EVIDENCE: Source(
        "reconciliation_evidence",
        "recorded_at",
        "intent_id after_attempt finding origin source note provider_id several_matches "
        "recorded_by",
    ),
    Kind.DECISION: Source(
        "reconciliation_decision",
        "decided_at",
        "intent_id version action evidence_id reason decided_by needs_approval hold_until "
        "closed_reason plan_id",
    ),
    # A decision changes once, when it stops awaiting approval. That is an entry of its own.
    Kind.REVIEW: Source(
        "reconciliation_decision",
        "greatest(reviewed_at, decided_at)",
        "intent_id status reviewed_by reviewed_at review_reason",
        "status <> 'awaiting_approval'",
    ),
    Kind.SUPPRESSION: Source(
        "ledger_suppression",
        "at",
        "service_id channel_id intent_id caller run_id outcome next_action returned_sha256",
    ),
    Kind.CHANGE: Source(
        "auditlog_logentry",
        '"timestamp"',
        "content_type_id object_pk object_id object_repr action changes changes_text actor_id "
        "actor_email remote_addr additional_data",
    ),
}


class Record(NamedTuple):
    at: datetime
    text: str

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.text.encode()).digest()


def fetch(kind: Kind, ids: Sequence[int]) -> dict[int, Record]:
    """Each entry as JSON text. PostgreSQL writes a jsonb's keys in one order, and times in UTC."""
    source = SOURCES[kind]
    columns = ", ".join(source.columns.split())
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT id, at, pg_catalog.row_to_json(entry)::text FROM ("
            f"SELECT '{kind}' AS kind, id, {source.time} AS at, {columns} FROM {source.table} "
            f"WHERE id = ANY(%s::bigint[]) AND {source.where}) entry",
            [db.array(ids)],
        )
        return {entry_id: Record(at, text) for entry_id, at, text in cursor.fetchall()}


def fetch_mixed(entries: Sequence[tuple[int, int]]) -> dict[tuple[int, int], Record]:
    by_kind: defaultdict[int, list[int]] = defaultdict(list)
    for kind, entry_id in entries:
        by_kind[kind].append(entry_id)
    return {
        (kind, entry_id): record
        for kind, ids in by_kind.items()
        if kind in SOURCES
        for entry_id, record in fetch(Kind(kind), ids).items()
    }
