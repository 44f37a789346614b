from django.apps import AppConfig


class LedgerConfig(AppConfig):
    name = "ledger"

    def ready(self) -> None:
        from auditlog.registry import auditlog

        from ledger import secret_store
        from ledger.models import Channel, Secret, Service, ServiceRole
        from ledger.providers.kit import environment

        masked = {
            "mask_fields": ["settings"],
            "mask_callable": "ledger.access.channel_settings.concealed_json",
        }
        for model in (Service, ServiceRole, Channel):
            # auditlog would take what points at a record for one of its fields.
            pointing = [relation.name for relation in model._meta.related_objects]
            auditlog.register(model, exclude_fields=["id", "earlier_key_from", *pointing], **masked)
        auditlog.register(Secret, include_fields=["name", "changed_at"])
        environment.use_store(secret_store.read)
