from django.apps import AppConfig
from django.core import checks
from django.db import connections


class OutboxConfig(AppConfig):
    name = "onceward_client.outbox"
    label = "onceward_outbox"
    verbose_name = "Onceward"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from onceward_client.outbox import health

        checks.register(health.check_settings)
        checks.register(health.check_rows, checks.Tags.database)
        for database in connections.settings.values():
            # Otherwise a transaction that reads and then writes fails at once, with "database is
            # locked", whenever a hand-over is being written down.
            if database["ENGINE"].endswith("sqlite3"):
                database["OPTIONS"].setdefault("transaction_mode", "IMMEDIATE")
