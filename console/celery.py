from celery import Celery
from kombu.transport import TRANSPORT_ALIASES

TRANSPORT_ALIASES["embedded"] = "console.runtime.broker:Transport"

# Celery's Django fix-up would reopen connections around every task. Ours give theirs back.
app = Celery(
    "onceward", fixups=[], include=["ledger.tasks", "reconciliation.tasks", "console.tasks"]
)
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()
