"""What the queue's table shows of a row.

It is worked out here, since a template takes several times as long to follow attributes.
"""

from collections.abc import Collection, Sequence
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.urls import reverse

from console.pages.intent.wording.guidance import Row
from console.templatetags.onceward import badge, due, relative, who
from ledger.states import State
from reconciliation.models import Case

_ANY_ID = str(UUID(int=0))


def of(rows: Sequence[Row | Case], person: User, services: Collection[int]) -> list[dict[str, Any]]:
    """`services` are those that the person is a member of. A case among `rows` has no row."""
    page, take = (reverse(name, args=[_ANY_ID]) for name in ("intent", "take"))

    def cells(row: Row) -> dict[str, Any]:
        intent, case, own_id = row.intent, row.case, str(row.intent.id)
        is_own = intent.service_id in services
        return {
            "id": own_id,
            "address": page.replace(_ANY_ID, own_id),
            "name": _cut(intent.title, 64),
            "may_pick": is_own or person.is_superuser,
            "state": badge(intent.state),
            "is_critical": intent.channel.is_critical,
            "gist": _cut(row.gist, 80),
            "to": " · ".join(filter(None, [_cut(intent.recipient, 48), intent.channel.name])),
            "money": intent.money,
            "is_misstated": row.is_misstated,
            "dismissed_by": row.dismissal and not case and who(row.dismissal.dismissed_by),
            "why": row.why,
            "next_step": "" if row.next_step == "None" else row.next_step,
            "owner": case and str(case.owner or "Unowned"),
            "is_escalated": case and case.escalated_at,
            "seen_owner": row.seen_owner,
            "take": is_own
            and case
            and case.owner_id != person.id
            and take.replace(_ANY_ID, own_id),
            "due": _due(row),
        }

    return [cells(row) if isinstance(row, Row) else {"rowless": row, "id": ""} for row in rows]


def _due(row: Row) -> str:
    if row.case:
        return due(row.case.due_at)
    failed_at = row.intent.state == State.FAILED and row.intent.settled_at
    return f"Failed {relative(failed_at)}" if failed_at else ""


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
