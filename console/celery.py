from celery import Celery

# Celery's Django fix-up would reopen connections around every task. Ours give theirs back.
app = Celery(
    "onceward", fixups=[], include=["ledger.tasks", "reconciliation.tasks", "console.tasks"]
)
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()
