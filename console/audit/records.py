"""What is sealed of each kind of entry.

These lists are a stored format: a column that is added to a table later is not added here. They
leave out payloads and replies. They live here, and not in the database, so that
whoever can edit the database cannot redefine them.
"""

import enum
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import orjson
from django.db import connection

from ledger import db
from ledger.db.statements import text_of
from ledger.encryption import ciphertext


class Kind(enum.IntEnum):
    HISTORY = 1
    EVIDENCE = 2
    DECISION = 3
    REVIEW = 4
    SUPPRESSION = 5
    CHANGE = 6
    INTENT = 7
    ATTEMPT = 8
    LATE_ANSWER = 9

    def __str__(self) -> str:
        return self.name.lower()


class Source(NamedTuple):
    table: str
    time: str
    columns: str
    computed: Sequence[str] = ()
    where: str = "true"
    # Those of its columns that are stored encrypted. An entry has them as they were typed.
    encrypted: str = ""
    # Only an entry with a salt has it, and these. Versions before 0.3.0 sealed neither.
    salt: str = "salt"
    salted: str = ""
    id_type: str = "bigint"


# An attempt whose lease ran out may be answered later. That is an entry of its own.
_ANSWER = ("answered_at", "outcome", "stage", "status", "provider_id", "message_id", "error")
_ON_TIME = [f"CASE WHEN answered_at = ended_at THEN {name} END AS {name}" for name in _ANSWER]
_WHERE_TO = [
    f"(SELECT {name} FROM ledger_destination d WHERE d.id = destination_id) AS {name}"
    for name in ("account", "guarantee")
]
# Hashed, because an earlier release recorded the path.
_ADDRESS = """(SELECT encode(sha256(convert_to(address, 'UTF8')), 'hex') FROM ledger_destination d
               WHERE d.id = destination_id) AS address_sha256"""
_HASHES = [
    f"encode({name}, 'hex') AS {name}"
    for name in ("fingerprint", "content_hash", "payload_sha256", "twin_hash")
]
_LOGGED_SETTINGS = re.compile(r'"settings": \["(siv:[^"]+)", "(siv:[^"]+)"\]')


SOURCES = {
    Kind.HISTORY: Source(
        "ledger_history",
        "at",
        "service_id channel_id intent_id version event from_state to_state actor reason detail",
        encrypted="reason",
    ),
    Kind.EVIDENCE: Source(
        "reconciliation_evidence",
        "recorded_at",
        "intent_id after_attempt finding origin source note provider_id several_matches "
        "recorded_by",
        encrypted="source note",
    ),
    Kind.DECISION: Source(
        "reconciliation_decision",
        "decided_at",
        "intent_id version action evidence_id reason decided_by needs_approval hold_until "
        "closed_reason plan_id",
        encrypted="reason",
    ),
    # A decision changes once, when it stops awaiting approval. That is an entry of its own.
    Kind.REVIEW: Source(
        "reconciliation_decision",
        "greatest(reviewed_at, decided_at)",
        "intent_id status reviewed_by reviewed_at review_reason",
        where="status <> 'awaiting_approval'",
        encrypted="review_reason",
    ),
    Kind.SUPPRESSION: Source(
        "ledger_suppression",
        "at",
        "service_id channel_id intent_id caller run_id outcome next_action returned_sha256",
        salted="is_look_alike count last_at",
    ),
    Kind.CHANGE: Source(
        "auditlog_logentry",
        '"timestamp"',
        "content_type_id object_pk object_id object_repr action changes changes_text actor_id "
        "actor_email remote_addr additional_data",
        salt="NULL",
    ),
    Kind.INTENT: Source(
        "ledger_intent",
        "created_at",
        "entry_id service_id channel_id key reference purpose run_id caller expires_at follows "
        "is_sensitive",
        _HASHES,
        salt=f"({text_of('content_digest')})",
        id_type="uuid",
    ),
    Kind.ATTEMPT: Source(
        "ledger_attempt",
        "ended_at",
        "intent_id channel_id number permit_id worker claim_sha256 claimed_at key_since "
        "claim_entry_id accept_entry_id",
        [*_WHERE_TO, _ADDRESS, *_ON_TIME],
        where="ended_at IS NOT NULL",
        encrypted="error",
    ),
    Kind.LATE_ANSWER: Source(
        "ledger_attempt",
        "answered_at",
        " ".join(("intent_id", "number", *_ANSWER[1:])),
        where="answered_at <> ended_at",
        encrypted="error",
    ),
}


class Record(NamedTuple):
    at: datetime
    text: str

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.text.encode()).digest()


def fetch(kind: Kind, ids: Iterable[object]) -> dict[str, Record]:
    """Each entry as JSON text. PostgreSQL writes a jsonb's keys in one order, and times in UTC."""
    source = SOURCES[kind]
    columns = ", ".join([*source.columns.split(), *source.computed])
    salted = ", ".join([*source.salted.split(), f"{source.salt} AS salt"])
    encrypted = source.encrypted.split()
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT entry.id::text, entry.at, pg_catalog.row_to_json(entry)::text,
                       CASE WHEN more.salt IS NOT NULL THEN pg_catalog.row_to_json(more)::text END
                       {"".join(f", entry.{name}" for name in encrypted)}
                FROM (SELECT * FROM {source.table}
                      WHERE id = ANY(%s::{source.id_type}[]) AND {source.where}) stored,
                     LATERAL (SELECT {salted} OFFSET 0) more,
                     LATERAL (SELECT '{kind}' AS kind, id, {source.time} AS at, {columns}) entry""",
            [db.array(ids)],
        )
        found = {}
        for entry_id, at, text, more, *stored in cursor.fetchall():
            for name, value in zip(encrypted, stored, strict=True):
                text = _decrypted(text, name, value) if value else text
            if kind == Kind.CHANGE:
                text = _LOGGED_SETTINGS.sub(_decrypted_settings, text, 1)
            found[entry_id] = Record(at, f"{text[:-1]},{more[1:]}" if more else text)
        return found


def _decrypted(text: str, name: str, stored: str) -> str:
    """orjson escapes as PostgreSQL does, so encrypting an old entry does not change its digest."""
    was, now = (orjson.dumps(value).decode() for value in (stored, ciphertext.decrypt_text(stored)))
    return text.replace(f'"{name}":{was}', f'"{name}":{now}', 1)


def _decrypted_settings(found: re.Match[str]) -> str:
    old, new = (orjson.dumps(ciphertext.decrypt_text(text)).decode() for text in found.groups())
    return f'"settings": [{old}, {new}]'


def fetch_mixed(entries: Iterable[tuple[int, str]]) -> dict[tuple[int, str], Record]:
    by_kind: defaultdict[int, list[str]] = defaultdict(list)
    for kind, entry_id in entries:
        by_kind[kind].append(entry_id)
    return {
        (kind, entry_id): record
        for kind, ids in by_kind.items()
        if kind in SOURCES
        for entry_id, record in fetch(Kind(kind), ids).items()
    }
