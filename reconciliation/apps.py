from django.apps import AppConfig


class ReconciliationConfig(AppConfig):
    name = "reconciliation"

    def ready(self) -> None:
        from auditlog.registry import auditlog

        from ledger import doubt_hook
        from reconciliation import ledger_hook
        from reconciliation.models import Alerting, Case

        doubt_hook.register(ledger_hook.on_change)
        auditlog.register(Case, include_fields=["owner", "due_at"])
        auditlog.register(Alerting, exclude_fields=["service"])
