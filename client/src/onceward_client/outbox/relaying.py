"""Handing waiting rows to Onceward. Each is named, so any number of relays may do so at once."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from datetime import timedelta

import simplejson
from django.db import DatabaseError, connections, transaction
from django.db.models import Case, Value, When
from django.utils import timezone

from onceward_client import django_settings
from onceward_client.clients import Client
from onceward_client.errors import OncewardError, Refused, Unreachable
from onceward_client.outbox.models import Row, databases
from onceward_client.shapes import Item, Receipt

logger = logging.getLogger("onceward")

ROWS_AT_ONCE, BYTES_AT_ONCE = 500, 4 * 1024 * 1024
KEPT_FOR = timedelta(days=7)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "mo": 2_592_000, "y": 31_536_000}


def client() -> Client:
    """A pass is tried again as a whole, so its calls are not."""
    options = django_settings.options()
    return Client(options.get("url"), options.get("token"), retry_for=0)


def relay(onceward: Client, aliases: Sequence[str] = ()) -> Counter[str]:
    """One pass. Returns how many rows ended in each state, or raises if Onceward is not there."""
    counts, failure = Counter[str](), None
    for alias in aliases or databases():
        try:
            for ids in _waiting(alias):
                counts += _hand_over(onceward, alias, ids)
        except DatabaseError as error:
            # One database that is unavailable must not hold up the others.
            failure = OncewardError(f"The outbox in {alias!r} met {type(error).__name__}.")
            connections[alias].close()
    if failure:
        raise failure
    return counts


def prune(alias: str) -> None:
    Row.objects.using(alias).filter(handed_over_at__lt=timezone.now() - KEPT_FOR).delete()


def _waiting(alias: str) -> Iterator[list[int]]:
    waiting, after = Row.objects.using(alias).filter(state=Row.State.WAITING).order_by("id"), 0
    while found := list(waiting.filter(id__gt=after).values_list("id", "size")[:ROWS_AT_ONCE]):
        ids, total = list[int](), 0
        for row_id, size in found:
            if ids and (total + size > BYTES_AT_ONCE):
                break
            ids.append(row_id)
            total += size
        yield ids
        after = ids[-1]


def _hand_over(onceward: Client, alias: str, ids: list[int]) -> Counter[str]:
    rows = Row.objects.using(alias).filter(id__in=ids, state=Row.State.WAITING).order_by("id")
    # A lock spares other relays the work, and ends with its process. SQLite's would stop the app.
    can_lock = connections[alias].features.has_select_for_update_skip_locked
    with transaction.atomic(using=alias) if can_lock else nullcontext():
        taken = list(rows.select_for_update(skip_locked=True) if can_lock else rows)
        outcomes = list(zip(taken, _submit(onceward, taken), strict=True))
        handed = {row.pk: said.id for row, said in outcomes if isinstance(said, Receipt)}
        if handed:
            Row.objects.using(alias).filter(id__in=handed).update(
                state=Row.State.HANDED_OVER,
                submission="",
                problem="",
                handed_over_at=timezone.now(),
                intent=Case(*(When(id=pk, then=Value(intent)) for pk, intent in handed.items())),
            )
        counts = Counter({Row.State.HANDED_OVER.value: len(handed)})
        for row, said in outcomes:
            if isinstance(said, OncewardError):
                state = Row.State.REFUSED if isinstance(said, Refused) else Row.State.WAITING
                problem = str(said).encode("ascii", "backslashreplace").decode()[:1000]
                rows.filter(id=row.pk).update(state=state, problem=problem)
                counts[state.value] += 1
                logger.error(
                    "Outbox row %s is %s: %s", row.pk, state, getattr(said, "code", "error")
                )
    return counts


def _submit(onceward: Client, rows: list[Row]) -> Sequence[Receipt | OncewardError]:
    if not rows:
        return []
    batch = f"outbox-{timezone.now():%Y-%m-%d}"
    try:
        return onceward.submit_batch(batch, map(_item, rows), resume=False)
    except (Refused, Unreachable) as error:
        # This raises if Onceward or the token is at fault. Otherwise one of these rows is.
        onceward.request("GET", "/channels?limit=1")
        if len(rows) == 1:
            return [error]
    half = len(rows) // 2
    return [*_submit(onceward, rows[:half]), *_submit(onceward, rows[half:])]


def _item(row: Row) -> Item:
    fields = simplejson.loads(row.submission, use_decimal=True)
    if within := re.fullmatch(
        r"(\d+(?:\.\d+)?) ?(ms|mo|[smhdy])", str(fields.get("repeat_within"))
    ):
        # Counted from when the row was written, so that it covers an earlier hand-over of this row.
        age = (timezone.now() - row.created_at).total_seconds()
        late = age if age > 1 else 0
        fields["repeat_within"] = f"{float(within[1]) * _SECONDS[within[2]] + late:.3f}s"
    return Item(fields.pop("key", None), **fields)
