"""Each entry's place in the chain, stored many to a row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from console.models import Seals

TO_A_ROW = 256
ROWS_AT_ONCE = 20
DIGEST_BYTES, MARK_BYTES = 32, 8
# For a FROM clause.
EVERY_ONE = """(
    SELECT position + place - 1 AS position, kind, entry_id
    FROM console_seals, unnest(kinds, entry_ids) WITH ORDINALITY sealed(kind, entry_id, place))
"""


class Seal(NamedTuple):
    position: int
    kind: int
    entry_id: str
    digest: bytes
    mark: bytes


def store(consecutive: Sequence[Seal]) -> None:
    rows = []
    for start in range(0, len(consecutive), TO_A_ROW):
        positions, kinds, ids, digests, marks = zip(
            *consecutive[start : start + TO_A_ROW], strict=True
        )
        rows.append(Seals(positions[0], list(kinds), list(ids), b"".join(digests), b"".join(marks)))
    Seals.objects.bulk_create(rows)


def last_position() -> int:
    last = Seals.objects.order_by("position").values_list("position", "kinds__len").last()
    return sum(last) - 1 if last else 0


def read(after: int = 0, through: int = 2**62) -> Iterator[list[Seal]]:
    """In order, a few thousand at a time."""
    rows = Seals.objects.filter(position__gt=after - TO_A_ROW, position__lte=through)
    chunk: list[Seal] = []
    for row in rows.order_by("position").iterator(chunk_size=ROWS_AT_ONCE * 10):
        chunk += (seal for seal in _unpacked(row) if after < seal.position <= through)
        if len(chunk) >= TO_A_ROW * ROWS_AT_ONCE:
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def _unpacked(row: Seals) -> Iterator[Seal]:
    digests, marks = bytes(row.digests), bytes(row.marks)
    # Not strict: a row that was tampered with must fail as a gap, and not as a crash.
    for place, (kind, entry_id) in enumerate(zip(row.kinds, row.entry_ids, strict=False)):
        digest = digests[place * DIGEST_BYTES : (place + 1) * DIGEST_BYTES]
        mark = marks[place * MARK_BYTES : (place + 1) * MARK_BYTES]
        yield Seal(row.position + place, kind, entry_id, digest, mark)
