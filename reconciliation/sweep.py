"""One pass over what time has changed for cases, requests, callbacks and the inbox's mail."""

from django.db.models.functions import Now

from reconciliation import callbacks, cases
from reconciliation.decisions import approvals
from reconciliation.inbox import mailing
from reconciliation.models import LookUp, Plan


def is_needed() -> bool:
    return (
        callbacks.has_work()
        or cases.overdue().exists()
        or mailing.due().exists()
        or LookUp.objects.filter(due_at__lte=Now()).exists()
        or Plan.objects.filter(status=Plan.Status.RUNNING).exists()
    )


def sweep() -> None:
    cases.escalate_overdue()
    approvals.lapse_old()
    callbacks.record()
    mailing.send_due()
