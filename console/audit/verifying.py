"""Checking every entry against its seal, and the chain against its signed checkpoints."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction

from console.audit import erasures, keys, pack_check, records, sealing, seals
from console.audit.pack_check import Broken
from console.audit.records import SOURCES, Kind, Record
from console.audit.seals import Seal
from console.models import Checkpoint, Verification
from ledger.access import payloads
from ledger.models import Payload


def verify(*, by: str, exported: dict[str, Any] | None = None) -> Verification:
    """The outcome is recorded. Its `problem` names the first bad entry, and is empty if none is."""
    sealing.seal()
    outcome = Verification(by=by, entries=0)
    try:
        with snapshot():
            outcome.entries = _check_chain()
            _check_for_insertions()
            _check_payloads()
            if exported:
                _check_tail(exported)
    except Broken as problem:
        outcome.problem = str(problem)
    outcome.save()
    return outcome


@contextmanager
def snapshot() -> Iterator[None]:
    with transaction.atomic(durable=True), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield


def _check_chain() -> int:
    position, link, signed_through, suspect = 0, pack_check.START, 0, ""
    erased = erasures.successors()
    for chunk in seals.read():
        found = records.fetch_mixed([(seal.kind, seal.entry_id) for seal in chunk])
        span = Checkpoint.objects.filter(position__range=(chunk[0].position, chunk[-1].position))
        checkpoints = span.in_bulk()
        for seal in chunk:
            position += 1
            if seal.position != position:
                raise Broken(f"the entry at position {position} was removed, with its seal")
            _check_entry(seal, found.get((seal.kind, seal.entry_id)), erased)
            link = pack_check.next_link(link, position, seal.digest)
            if not suspect and keys.mark(link) != seal.mark:
                suspect = f"{_name(seal)} was edited or inserted, or the one before it removed"
            if checkpoint := checkpoints.get(position):
                _check_checkpoint(checkpoint, link, suspect)
                signed_through, suspect = position, ""
    if signed_through != position:
        raise Broken(suspect or f"the checkpoint after position {signed_through} was removed")
    if Checkpoint.objects.filter(position__gt=position).exists():
        raise Broken(f"the entries from position {position + 1} on were removed")
    return position


def _name(seal: Seal) -> str:
    kind = Kind(seal.kind) if seal.kind in SOURCES else "unknown"
    return f"{kind} entry {seal.entry_id} (position {seal.position})"


def _check_entry(seal: Seal, record: Record | None, erased: dict[bytes, bytes]) -> None:
    digest = seal.digest
    if record is None or digest == sealing.WAS_MISSING:
        raise Broken(f"{_name(seal)} was removed")
    if digest == sealing.WAS_BACKDATED:
        raise Broken(f"{_name(seal)} was inserted with an earlier time than its own")
    now = record.digest
    while digest != now and digest in erased:
        digest = erased.pop(digest)
    if digest != now:
        raise Broken(f"{_name(seal)} was edited")


def _check_checkpoint(checkpoint: Checkpoint, link: bytes, suspect: str) -> None:
    at = f"the checkpoint at position {checkpoint.position}"
    if checkpoint.key not in keys.trusted():
        raise Broken(f"{at} was signed by a key that is not trusted: {checkpoint.key}")
    statement = pack_check.statement(sealing.describe(checkpoint))
    if checkpoint.link != link.hex() or not pack_check.is_signed(
        checkpoint.key, checkpoint.signature, statement
    ):
        raise Broken(suspect or f"{at} was edited")


def _check_for_insertions() -> None:
    listed = f"""
        SELECT entry_id FROM {seals.EVERY_ONE} sealed WHERE kind = %(kind)s
        UNION ALL SELECT unnest(entry_ids) FROM console_unsealed WHERE kind = %(kind)s
    """
    for kind, source in SOURCES.items():
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT id::text FROM {source.table} WHERE {source.where} "
                f"EXCEPT ({listed}) ORDER BY 1 LIMIT 1",
                {"kind": kind.value},
            )
            if inserted := cursor.fetchone():
                raise Broken(f"{kind} entry {inserted[0]} was inserted")


def _check_payloads() -> None:
    """Their hashes are sealed with their intents."""
    kept = Payload.objects.filter(intent__erased_at=None)
    of_its_intent = ("intent__payload_sha256", "intent__is_sensitive")
    for intent_id, body, sha256, is_sensitive in payloads.scan(kept, *of_its_intent):
        if hashlib.sha256(body.encode()).hexdigest() != sha256 and (body or not is_sensitive):
            raise Broken(f"the payload of intent {intent_id} was edited")


def _check_tail(exported: dict[str, Any]) -> None:
    is_signed = pack_check.is_signed(
        exported["key"], exported["signature"], pack_check.statement(exported)
    )
    if not is_signed or exported["key"] not in keys.trusted():
        raise Broken("the exported checkpoint is not one of this ledger's")
    if not Checkpoint.objects.filter(position=exported["position"], link=exported["link"]).exists():
        raise Broken(
            f"the history was cut off or rewritten before position {exported['position']}, "
            f"which it had reached at {exported['at']}"
        )
