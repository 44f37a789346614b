from typing import Any

from django.contrib import admin
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from onceward_client.outbox import background
from onceward_client.outbox.models import Row, databases


class DatabaseFilter(admin.SimpleListFilter):
    title = parameter_name = "database"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(alias, alias) for alias in databases()] if len(databases()) > 1 else []

    def queryset(self, request: HttpRequest, queryset: QuerySet[Row]) -> QuerySet[Row]:
        return queryset.using(self.value()) if self.value() in databases() else queryset


@admin.register(Row)
class RowAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """A row's content is never shown: it may hold a link that resets a password."""

    list_display = ["id", "state", "channel", "created_at", "problem", "intent"]
    list_display_links = None
    list_filter = [DatabaseFilter, "state"]
    fields = readonly_fields = ("state", "channel", "created_at", "problem", "intent")
    actions = ["try_again"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Row]:
        return super().get_queryset(request).defer("submission")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    @admin.action(description="Hand the refused ones over again", permissions=["change"])
    def try_again(self, request: HttpRequest, queryset: QuerySet[Row]) -> None:
        count = queryset.filter(state=Row.State.REFUSED).update(state=Row.State.WAITING)
        transaction.on_commit(lambda: background.wake(queryset.db), using=queryset.db)
        self.message_user(request, f"Waiting to be handed over again: {count}.")
