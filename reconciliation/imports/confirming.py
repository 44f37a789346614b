"""A person takes an import's probable matches as their own findings."""

from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet

from ledger import history, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Conflict
from ledger.models import Intent
from reconciliation.evidence import findings
from reconciliation.imports import probable
from reconciliation.imports.index import ROWS_AT_ONCE
from reconciliation.incidents import buckets
from reconciliation.models import Evidence, Finding, Import, Origin
from reconciliation.models.evidence import Resemblance


class Confirmed(NamedTuple):
    rows: int
    # Rows whose message has turned out to be another row's since the import.
    left_out: int

    def __str__(self) -> str:
        said = f"Probable matches confirmed as accepted: {self.rows:,}."
        if self.left_out:
            said += f" Left out, because another row now has their message: {self.left_out:,}."
        return said


def waiting(file: Import) -> QuerySet[Evidence]:
    """Its probable matches that nothing has confirmed or overtaken."""
    steps = buckets.probable_matches(_rows(file))
    return file.evidence.filter(id__in=steps).order_by("intent")


def lock(file: Import) -> None:
    """The import first, as a withdrawal does. Then `waiting` cannot change."""
    Import.objects.select_for_update().defer("content").get(id=file.id)
    list(_rows(file).select_for_update(no_key=True).order_by("id").values_list("id"))


@transaction.atomic
def confirm(file: Import, *, actor: Actor, reason: str) -> Confirmed:
    """Like any person's finding, it changes no state. It is withdrawn with the import."""
    roles.require_member(actor, file.channel.service_id)
    reason = history.validate_text(reason)
    lock(file)
    matches = list(waiting(file))
    if not matches:
        raise Conflict("No probable match from this file is waiting to be confirmed.")
    taken = probable.holders([match.probable_id for match in matches])
    free = [match for match in matches if match.probable_id not in taken]
    for start in range(0, len(free), ROWS_AT_ONCE):
        ids = {match.intent_id: match.probable_id for match in free[start : start + ROWS_AT_ONCE]}
        steps = [
            Evidence(
                intent=intent,
                finding=Finding.ACCEPTED,
                origin=Origin.PERSON,
                file=file,
                source=f"A probable match in {file.source}",
                note=reason,
                provider_id=ids[intent.id],
            )
            for intent in transitions.lock_all(ids)
        ]
        findings.add(steps, actor=actor)
    return Confirmed(len(free), len(matches) - len(free))


def _rows(file: Import) -> QuerySet[Intent]:
    matches = file.evidence.filter(resemblance=Resemblance.PROBABLE)
    return Intent.objects.filter(id__in=matches.values("intent"))
