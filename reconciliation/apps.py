from django.apps import AppConfig


class ReconciliationConfig(AppConfig):
    name = "reconciliation"

    def ready(self) -> None:
        from auditlog.registry import auditlog

        from ledger import hook
        from reconciliation import doubt
        from reconciliation.models import Alerting, Case

        hook.register(doubt.on_change)
        auditlog.register(Case, include_fields=["owner", "due_at"])
        auditlog.register(Alerting, exclude_fields=["service"])
