"""The console's Celery tasks: tidying, retention, and sealing and verifying history."""

from datetime import timedelta

from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from console.audit import sealing, verifying
from console.erasure import requests, rows
from console.models import SpentForm, Verification
from ledger import db
from ledger.actors import SWEEP
from ledger.tasks import periodic
from reconciliation.inbox import pruning
from reconciliation.models import Import, Nonce


@shared_task(name="console.tidy")
@periodic
def tidy() -> None:
    SessionStore.clear_expired()
    for model in (SpentForm, Nonce):
        model.objects.filter(at__lt=timezone.now() - timedelta(days=2)).delete()
    pruning.prune()
    forgotten = Import.objects.filter(uploaded_at__lt=timezone.now() - timedelta(days=1))
    forgotten.exclude(content=None).update(content=None)
    if not Verification.objects.filter(at__gte=timezone.now() - timedelta(days=1)).exists():
        verifying.verify(by=SWEEP.name)


@shared_task(name="console.retention")
@periodic
def apply_retention() -> None:
    requests.erase_pending()
    rows.apply_retention()


@shared_task(name="console.seal")
@periodic
def seal_history() -> None:
    sealing.seal(rounds=20)


@shared_task(name="console.verify")
def verify_history(by: str) -> None:
    try:
        verifying.verify(by=by)
    finally:
        db.release()
