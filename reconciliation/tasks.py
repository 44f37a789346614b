"""Celery tasks for cases, alerts, look-ups, plans and comparisons."""

from celery import shared_task

from ledger import db
from ledger.tasks import periodic
from reconciliation import sweep, tallies
from reconciliation.alerts import raising
from reconciliation.comparisons import daily
from reconciliation.evidence import look_up_schedule, look_ups
from reconciliation.plans import running


@shared_task(name="reconciliation.sweep")
@periodic
def sweep_cases() -> None:
    sweep.sweep()
    for channel_id in look_up_schedule.channels_due():
        look_up.apply_async((channel_id,), expires=10)
    for plan_id in running.running():
        run_plan.apply_async((plan_id,), expires=10)


@shared_task(name="reconciliation.alerts")
@periodic
def check_alerts() -> None:
    raising.check()


@shared_task(name="reconciliation.look_up")
def look_up(channel_id: int) -> None:
    try:
        look_ups.run_rounds(channel_id)
    finally:
        db.release()


@shared_task(name="reconciliation.run_plan")
def run_plan(plan_id: int) -> None:
    try:
        running.run(plan_id)
    finally:
        db.release()


@shared_task(name="reconciliation.tallies")
@periodic
def count_outages() -> None:
    tallies.precompute()


@shared_task(name="reconciliation.compare")
@periodic
def compare_with_providers() -> None:
    daily.run_due()
