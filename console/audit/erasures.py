"""Signed records of erased text. An entry keeps its sealed digest, and a record seals the rest."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import orjson

from console.audit import keys, pack_check, records
from console.audit.pack_check import Broken
from console.audit.records import SOURCES
from console.models import Erasure


@contextmanager
def recording(ids_by_table: Mapping[str, Iterable[object]], *, by: str) -> Iterator[None]:
    """Inside it, the gate lets this transaction edit text. These rows' locks must be held."""
    entries = [
        (kind.value, str(entry_id))
        for kind, source in SOURCES.items()
        for entry_id in ids_by_table.get(source.table, ())
    ]
    erasure, before = Erasure.objects.create(by=by), records.fetch_mixed(entries)
    yield
    erasure.entries = orjson.dumps(
        [
            {"kind": str(records.Kind(entry[0])), "id": entry[1]}
            | {"was": before[entry].digest.hex(), "now": record.digest.hex()}
            for entry, record in records.fetch_mixed(before).items()
        ]
    ).decode()
    erasure.key, erasure.signature = keys.public(), keys.sign(_statement(erasure))
    erasure.save(update_fields=["entries", "key", "signature"])


def successors() -> dict[bytes, bytes]:
    """The digest that each erased entry's earlier digest became. Raises for a forged record."""
    found = {}
    for erasure in Erasure.objects.order_by("id").iterator(chunk_size=20):
        is_signed = pack_check.is_signed(erasure.key, erasure.signature, _statement(erasure))
        if not (is_signed and erasure.key in keys.trusted()):
            raise Broken(f"erasure record {erasure.id} was not signed by a trusted key")
        for entry in orjson.loads(erasure.entries):
            found[bytes.fromhex(entry["was"])] = bytes.fromhex(entry["now"])
    return found


def describe(erasure: Erasure) -> dict[str, Any]:
    fields = {name: getattr(erasure, name) for name in ("id", "by", "entries", "key", "signature")}
    return fields | {"at": erasure.at.isoformat()}


def _statement(erasure: Erasure) -> bytes:
    return "onceward erasure {id} {at} {by} {entries}".format(**describe(erasure)).encode()
