"""Writing inbox entries, in the transaction of the change that they are about.

Workers call this while they hold the ledger's locks, so it never waits for an entry's lock.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models.functions import Now

from ledger.actors import ALERTS, Actor
from ledger.models import Intent
from reconciliation.models import Case, Decision, InboxByEmail, InboxEntry, Plan, UnmailedEntry

Kind = InboxEntry.Kind
# An unread entry goes on growing while no more than this passes between its rows.
GAP = timedelta(minutes=15)


@transaction.atomic(savepoint=False)
def notify(
    people: Iterable[User | None],
    *,
    kind: str,
    by: Actor,
    text: str = "",
    intent: Intent | None = None,
    intents: Sequence[Intent] = (),
    cases: Sequence[Case] = (),
    decision: Decision | None = None,
    plan: Plan | None = None,
    noun: str = "case",
    list_path: str = "",
    in_parts: bool = False,
) -> None:
    """Give each person but `by` one entry about a row, many rows of one service, or a plan.

    `in_parts` is for a bulk change that takes many transactions: it adds to an unread entry that
    says the same. What Onceward does by itself, as in an outage, is always taken that way.
    """
    rows = [intent] if intent else [*intents, *(case.intent for case in cases if case.intent)]
    rowless = [case for case in cases if not case.intent_id]
    told = {p.id for p in people if p and p.is_active and p.username != by.name}
    if not told or not (rows or rowless or plan):
        return
    same = {
        "service_id": (plan or (rows or rowless)[0]).service_id,
        "kind": Kind(kind),
        "by": by.name,
        "text": text,
        "noun": "plan" if plan else noun,
        "list_path": list_path,
        "plan": plan,
    }
    # A mail about a mail of ours that ended in doubt could end in doubt too, and so on for ever.
    is_mailable = plan or rowless or any(row.caller != ALERTS.name for row in rows)
    wishes = InboxByEmail.objects.in_bulk(told) if is_mailable else {}
    for person_id in sorted(told):
        entry = None
        if (rows or rowless) and (in_parts or not by.is_a_person):
            recent = InboxEntry.objects.filter(person=person_id, read_at=None, at__gt=Now() - GAP)
            entry = recent.filter(**same).select_for_update(no_key=True, skip_locked=True).last()
        entry = entry or InboxEntry(person_id=person_id, count=0, **same)
        entry.count += (
            len([row for row in rows if row.id != entry.intent_id])
            + len(rowless)
            + bool(plan and not rows)
        )
        entry.intent, entry.decision, entry.at = rows[-1] if rows else None, decision, Now()
        entry.save()
        if person_id in wishes and not UnmailedEntry.objects.filter(entry=entry).exists():
            UnmailedEntry.objects.create(entry=entry, wish=wishes[person_id])


@transaction.atomic(savepoint=False)
def no_longer_asked(request: Decision | Plan) -> None:
    """Once a request has ended, it is no news to the others who could have answered it."""
    about = {"plan" if isinstance(request, Plan) else "decision": request}
    asked = InboxEntry.objects.filter(kind=Kind.APPROVAL_REQUESTED, count=1, read_at=None, **about)
    free = asked.select_for_update(no_key=True, skip_locked=True).values("id")
    InboxEntry.objects.filter(id__in=free).update(read_at=Now())
