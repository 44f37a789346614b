from django.db import connections, models, router
from django.utils import timezone


class Row(models.Model):
    """One action, from its caller's commit until Onceward has it."""

    class State(models.TextChoices):
        WAITING = "waiting"
        REFUSED = "refused"
        HANDED_OVER = "handed_over"

    state = models.CharField(max_length=12, choices=State, default=State.WAITING)
    channel = models.CharField(max_length=255)
    submission = models.TextField(help_text="As JSON. Emptied once it is handed over.")
    size = models.PositiveIntegerField()
    created_at = models.DateTimeField(default=timezone.now)
    handed_over_at = models.DateTimeField(null=True, db_index=True)
    intent = models.CharField(max_length=36, default="", help_text="Its id in Onceward.")
    problem = models.TextField(default="")

    class Meta:
        verbose_name = "outbox row"
        indexes = [models.Index(name="onceward_outbox_by_state", fields=["state", "id"])]

    def __str__(self) -> str:
        return f"Outbox row {self.pk}, for {self.channel}"


def databases() -> list[str]:
    """Those that the project's routers give the table."""
    return [alias for alias in connections if router.allow_migrate_model(alias, Row)]
