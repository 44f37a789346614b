"""The periodic sweep of cases, requests for approval, callbacks and the inbox's mail."""

from django.db.models.functions import Now

from reconciliation.cases import opening, owning
from reconciliation.cases.rota import ROTA
from reconciliation.decisions import approvals
from reconciliation.evidence import provider_events
from reconciliation.inbox import mailing
from reconciliation.models import Case, LookUp, Plan
from reconciliation.notifications import callbacks


def is_needed() -> bool:
    return (
        callbacks.has_work()
        or owning.overdue().exists()
        or mailing.due().exists()
        or LookUp.objects.filter(due_at__lte=Now()).exists()
        or Plan.objects.filter(status=Plan.Status.RUNNING).exists()
    )


def sweep() -> None:
    provider_events.record_early_failure_events()
    opening.open_missed()
    if Case.objects.open().filter(owner=None).exists():
        owning.reassign_orphans(actor=ROTA)
    owning.escalate_overdue()
    approvals.lapse_old()
    callbacks.record()
    mailing.send_due()
