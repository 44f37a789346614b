from datetime import timedelta

from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from console.models import SpentForm
from ledger.tasks import periodic
from reconciliation.models import Import, Nonce


@shared_task(name="console.tidy")
@periodic
def tidy() -> None:
    SessionStore.clear_expired()
    for model in (SpentForm, Nonce):
        model.objects.filter(at__lt=timezone.now() - timedelta(days=2)).delete()
    forgotten = Import.objects.filter(uploaded_at__lt=timezone.now() - timedelta(days=1))
    forgotten.exclude(content=None).update(content=None)
