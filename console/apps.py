from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "console"

    def ready(self) -> None:
        from auditlog.models import LogEntry
        from auditlog.registry import auditlog
        from django.contrib.auth.models import User

        from console import celery  # noqa: F401
        from console.audit import access, logged_settings  # noqa: F401
        from console.models import Identity, Invitation, Token
        from ledger import reencryption

        reencryption.register(LogEntry, "changes", logged_settings.Changes())
        auditlog.register(
            User,
            include_fields=["username", "email", "password", "is_active", "is_superuser"],
            m2m_fields={"groups"},
            mask_fields=["password"],
            mask_callable="console.apps.hide",
        )
        auditlog.register(Identity, exclude_fields=["id"])
        auditlog.register(Invitation, include_fields=["person", "expires_at"])
        auditlog.register(
            Token, exclude_fields=["id", "digest", "last_used_at", "created_at", "made_by"]
        )


def hide(secret: str) -> str:
    return "(hidden)"
