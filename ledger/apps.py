from django.apps import AppConfig


class LedgerConfig(AppConfig):
    name = "ledger"

    def ready(self) -> None:
        from auditlog.registry import auditlog

        from ledger.models import Channel, Service, ServiceRole

        for model in (Service, ServiceRole, Channel):
            auditlog.register(model, exclude_fields=["id"])
