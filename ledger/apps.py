from django.apps import AppConfig


class LedgerConfig(AppConfig):
    name = "ledger"

    def ready(self) -> None:
        from auditlog.registry import auditlog

        from ledger.models import Channel, Service, ServiceRole

        for model in (Service, ServiceRole, Channel):
            # auditlog would take what points at a record for one of its fields.
            pointing = [relation.name for relation in model._meta.related_objects]
            auditlog.register(model, exclude_fields=["id", *pointing])
