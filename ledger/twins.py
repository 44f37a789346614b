"""Rows under different keys with the same reference, purpose and recipient: one action.

The rules themselves are functions in the database, which its gate and the hot statements share.
"""

from collections.abc import Iterable, Sequence
from uuid import UUID

from django.db.models import Case, Func, Q, QuerySet, TextField, UUIDField, When
from django.db.models.expressions import RawSQL
from django.db.models.functions import Cast

from ledger import db
from ledger.db.compiled import Compiled, param
from ledger.errors import TwinRetried, TwinUnresolved
from ledger.models import Intent
from ledger.states import State

_NO_ROW = UUID(int=0)
_UNRESOLVED = Compiled(
    Intent.objects.filter(service=param("service_id"), twin_hash=param("action"), in_doubt=True)
    .exclude(Q(twin_hash="") | Q(state=State.CLOSED) | Q(id=param("besides")))
    # Not by id, which would offer the planner a scan of the whole ledger.
    .order_by(Cast("id", TextField()))[:5]
)


def of(intent: Intent) -> QuerySet[Intent]:
    """The action's other rows, newest first."""
    alike = Intent.objects.filter(service=intent.service_id, twin_hash=intent.twin_hash)
    return alike.exclude(id=intent.id).order_by("-id") if intent.twin_hash else alike.none()


def of_all(intents: Sequence[Intent]) -> QuerySet[Intent]:
    """The unsettled rows of these rows' actions."""
    actions = {intent.twin_hash for intent in intents} - {""}
    rows = Intent.objects.filter(twin_hash__in=actions, settled_at=None).exclude(twin_hash="")
    return rows.filter(service__in={intent.service_id for intent in intents})


def unresolved(service_id: int, twin_hash: str, besides: UUID = _NO_ROW) -> list[Intent]:
    """The first few with an open case."""
    action = bytes.fromhex(twin_hash)
    return _UNRESOLVED(service_id=service_id, action=action, besides=besides) if action else []


def refuse_unresolved(found: Iterable[Intent]) -> None:
    for twin in found:
        raise TwinUnresolved(
            f"Intent {twin.id} has the same reference, purpose and recipient, and may already "
            "have been accepted. Its case must be settled first.",
            intent=str(twin.id),
        )


def refuse_new(service_id: int, twin_hash: str, follows: UUID | None) -> None:
    """Say why a submission may not be recorded, if a twin is the reason."""
    if not twin_hash:
        return
    refuse_unresolved(unresolved(service_id, twin_hash))
    [found] = db.run("twin_bar", service_id=service_id, twin_hash=twin_hash, follows=follows)
    if twin := found["twin"]:
        raise TwinRetried(
            f"Intent {twin} has the same reference, purpose and recipient, and has been sent "
            "again or found accepted. Read that row. To repeat it knowingly, name it in `follows`.",
            intent=str(twin),
        )


def lock(intents: Sequence[Intent]) -> None:
    """Until this transaction ends, no twin or look-alike is recorded or retried unseen."""
    for service_id in sorted({intent.service_id for intent in intents}):
        db.run("twin_lock", service_id=service_id)


def stand_ins(intents: Sequence[Intent], *, even_failed: bool = True) -> dict[UUID, UUID]:
    """For each row that has one, the newest twin or look-alike that a retry might repeat.

    A later twin that failed too is the caller's newer word, so a plan retries only that one.
    """
    ids = [intent.id for intent in intents]
    if not ids:
        return {}
    rows = db.run("stand_ins", size=len(ids), ids=db.array(ids), even_failed=even_failed)
    return {row["id"]: row["twin"] for row in rows if row["twin"]}


def overtaken(rows: QuerySet[Intent]) -> QuerySet[Intent]:
    """Those that wait to stand in for a twin whose failure no longer holds. No claim takes them."""
    came_back = Func("id", function="ledger_twin_came_back", output_field=UUIDField())
    # In a CASE, so that the planner is not offered the queue's index.
    is_waiting = Q(state=State.QUEUED, in_doubt=False) & ~Q(twin_hash="")
    rows = rows.annotate(came_back=Case(When(is_waiting, then=came_back)))
    return rows.filter(came_back__isnull=False)


def superseded(rows: QuerySet[Intent]) -> QuerySet[Intent]:
    """Those that wait for a retry, though their caller has since made the same request anew."""
    later = RawSQL("ledger_superseded_by(ledger_intent)", [], output_field=UUIDField())
    is_backing_off = Q(state=State.QUEUED, in_doubt=False, bars_twins=False)
    rows = rows.annotate(superseded_by=Case(When(is_backing_off, then=later)))
    return rows.filter(superseded_by__isnull=False)


def waited_behind(rows: QuerySet[Intent]) -> QuerySet[Intent]:
    """Those that waited behind a row which was then accepted, or closed in doubt."""
    earlier = RawSQL("ledger_waited_behind(ledger_intent)", [], output_field=UUIDField())
    rows = rows.annotate(waited_behind=Case(When(state=State.QUEUED, awaits="", then=earlier)))
    return rows.filter(waited_behind__isnull=False)
