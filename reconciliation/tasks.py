from celery import shared_task

from ledger.tasks import periodic
from reconciliation import approvals, cases


@shared_task(name="reconciliation.sweep")
@periodic
def sweep_cases() -> None:
    cases.escalate_overdue()
    approvals.lapse_old()
