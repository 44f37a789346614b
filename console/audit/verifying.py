"""Checking every entry against its seal, and the chain against its signed checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction

from console.audit import keys, pack_check, records, sealing
from console.audit.pack_check import Broken
from console.audit.records import SOURCES, Kind, Record
from console.models import Checkpoint, Seal, Verification

SEALS_AT_ONCE = 5000


def verify(*, by: str, exported: dict[str, Any] | None = None) -> Verification:
    """The outcome is recorded. Its `problem` names the first bad entry, and is empty if none is."""
    sealing.seal()
    outcome = Verification(by=by, entries=0)
    try:
        with snapshot():
            outcome.entries = _check_chain()
            _check_for_insertions()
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


def seals(after: int = 0, through: int = 2**62) -> Iterator[list[Any]]:
    rows = Seal.objects.filter(position__lte=through).order_by("position")
    while chunk := list(rows.filter(position__gt=after).values_list(named=True)[:SEALS_AT_ONCE]):
        yield chunk
        after = chunk[-1].position


def _check_chain() -> int:
    position, link, signed_through, suspect = 0, pack_check.START, 0, ""
    for chunk in seals():
        found = records.fetch_mixed([(seal.kind, seal.entry_id) for seal in chunk])
        span = Checkpoint.objects.filter(position__range=(chunk[0].position, chunk[-1].position))
        checkpoints = span.in_bulk()
        for seal in chunk:
            position += 1
            if seal.position != position:
                raise Broken(f"the entry at position {position} was removed, with its seal")
            _check_entry(seal, found.get((seal.kind, seal.entry_id)))
            link = pack_check.next_link(link, position, bytes(seal.digest))
            if not suspect and keys.mark(link) != bytes(seal.mark):
                suspect = f"{_name(seal)} was edited or inserted, or the one before it removed"
            if checkpoint := checkpoints.get(position):
                _check_checkpoint(checkpoint, link, suspect)
                signed_through, suspect = position, ""
    if signed_through != position:
        raise Broken(suspect or f"the checkpoint after position {signed_through} was removed")
    if Checkpoint.objects.filter(position__gt=position).exists():
        raise Broken(f"the entries from position {position + 1} on were removed")
    return position


def _name(seal: Any) -> str:
    kind = Kind(seal.kind) if seal.kind in SOURCES else "unknown"
    return f"{kind} entry {seal.entry_id} (position {seal.position})"


def _check_entry(seal: Any, record: Record | None) -> None:
    digest = bytes(seal.digest)
    if record is None or digest == sealing.WAS_MISSING:
        raise Broken(f"{_name(seal)} was removed")
    if digest == sealing.WAS_BACKDATED:
        raise Broken(f"{_name(seal)} was inserted with an earlier time than its own")
    if record.digest != digest:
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
    unlisted = """
        NOT EXISTS (SELECT FROM console_seal WHERE kind = %(kind)s AND entry_id = e.id)
        AND NOT EXISTS (SELECT FROM console_unsealed, unnest(entry_id || later_ids) waiting
                        WHERE kind = %(kind)s AND waiting = e.id)
    """
    for kind, source in SOURCES.items():
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT min(e.id) FROM {source.table} e WHERE {source.where} AND {unlisted}",
                {"kind": kind.value},
            )
            if (entry_id := cursor.fetchone()[0]) is not None:
                raise Broken(f"{kind} entry {entry_id} was inserted")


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
