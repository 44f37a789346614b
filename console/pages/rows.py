"""Which rows the queue shows: its views, filters and search."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django import forms
from django.contrib.postgres.search import SearchVectorField
from django.db.models import Count, Lookup, Q, QuerySet
from django.utils import timezone

from console import paging, visible
from console.pages.forms import Form, choices
from ledger import roles
from ledger.actors import Actor
from ledger.models import Attempt, Channel, Intent, Payload
from ledger.models.attempt import PARTLY_REFUSED
from ledger.providers.kit.addresses import parse_address
from ledger.states import State
from ledger.submissions import search_term
from reconciliation import approvals, buckets
from reconciliation.models import Case, Evidence, Incident

VIEWS = {
    "needs_action": "Needs action",
    "mine": "Mine",
    "unowned": "Unowned",
    "overdue": "Overdue",
    "awaiting_approval": "Awaiting approval",
    "partly_refused": "Partly refused",
    "all": "All",
}
# Counting a whole ledger would make the queue slower with every row.
COUNT_AT_MOST = 10_000
PARTLY_REFUSED_FOR = timedelta(days=14)
_NOT_CASES = ("all", "partly_refused")


@SearchVectorField.register_lookup
class HasTermStarting(Lookup):
    lookup_name = "has_term_starting"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        column, params = self.process_lhs(compiler, connection)
        quoted = self.rhs.replace("\\", "\\\\").replace("'", "''")
        return f"{column} @@ %s::tsquery", [*params, f"'{quoted}':*"]


class FilterForm(Form):
    q = forms.CharField(label="Search", required=False, max_length=320)
    view = forms.ChoiceField(choices=list(VIEWS.items()), required=False, widget=forms.HiddenInput)
    channel = forms.ChoiceField(required=False)
    state = forms.ChoiceField(choices=[("", "Any state"), *State.choices], required=False)
    owner = forms.CharField(required=False, max_length=150, widget=forms.HiddenInput)
    reference = forms.CharField(required=False, max_length=255, widget=forms.HiddenInput)
    incident = forms.IntegerField(required=False, widget=forms.HiddenInput)
    bucket = forms.ChoiceField(
        choices=buckets.Bucket.choices, required=False, widget=forms.HiddenInput
    )
    recipient = forms.CharField(required=False, max_length=320, widget=forms.HiddenInput)

    def __init__(self, data: Any, channels: list[Channel]) -> None:
        super().__init__(data)
        self.fields["channel"].choices = choices(channels, "Any channel")  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Selection:
    """What one address of the queue means for one person."""

    actor: Actor
    services: list[int]
    channels: list[Channel]
    form: FilterForm
    filters: dict[str, Any]
    view: str
    matching: Q
    incident: Incident | None

    @classmethod
    def read(cls, actor: Actor, query: Any) -> "Selection":
        services = roles.visible_services(actor)
        channels = list(Channel.objects.filter(service__in=services))
        form = FilterForm(query, channels)
        is_valid = form.is_valid()
        filters = {name: value for name, value in form.cleaned_data.items() if value}
        # A search is for a row in any state, unless it says otherwise.
        looks_everywhere = bool(
            filters.keys() & {"q", "state", "reference", "recipient", "incident"}
        )
        view = filters.pop("view", "all" if looks_everywhere else "needs_action")
        matching = _matching(filters, channels) if is_valid else Q(pk__in=[])
        incident = visible.incident(actor, filters["incident"]) if "incident" in filters else None
        if incident:
            matching &= Q(case__incident=incident)
        if incident and "bucket" in filters:
            matching &= Q(
                id__in=buckets.rows(incident).filter(Q(bucket=filters["bucket"])).values("id")
            )
        return cls(actor, services, channels, form, filters, view, matching, incident)

    def query(self, without: str = "", **more: Any) -> str:
        given = {"view": self.view, **self.filters, **more}
        return urlencode({name: value for name, value in given.items() if name != without})

    def address(self, without: str = "", **more: Any) -> str:
        return f"/?{self.query(without, **more)}"

    @property
    def order(self) -> list[str]:
        return ["-id"] if self.view in _NOT_CASES else ["case__due_at", "id"]

    def rows(self, view: str = "") -> QuerySet[Intent]:
        view = view or self.view
        rows = Intent.objects.filter(self.matching, service__in=self.services)
        if view == "partly_refused":
            since = timezone.now() - PARTLY_REFUSED_FOR
            attempts = Attempt.objects.filter(PARTLY_REFUSED, ended_at__gte=since)
            return rows.filter(id__in=attempts.values("intent"))
        if view == "all":
            return rows
        open_cases = Q(case__isnull=False, case__closed_at=None)
        return rows.filter(open_cases, self._case_views("case__")[view])

    def page(self, cursor: str | None, limit: int) -> paging.Page[Intent]:
        return paging.page(for_display(self.rows()), self.order, cursor, limit)

    def counts(self) -> dict[str, int]:
        cases = Case.objects.filter(service__in=self.services, closed_at=None)
        if self.matching:
            cases = cases.filter(intent__in=Intent.objects.filter(self.matching))
        views = self._case_views("")
        counts = cases.aggregate(**{name: Count("pk", filter=q) for name, q in views.items()})
        others = {name: self.rows(name)[: COUNT_AT_MOST + 1].count() for name in _NOT_CASES}
        return {**counts, **others}

    def _case_views(self, case: str) -> dict[str, Q]:
        resending = Intent.objects.filter(
            Q(state=State.QUEUED) | Q(state=State.IN_FLIGHT),
            channel__in=self.channels,
            in_doubt=True,
        )
        return {
            "needs_action": ~Q(pk__in=resending.values("id")),
            "mine": Q(**{f"{case}owner": self.actor.person}),
            "unowned": Q(**{f"{case}owner": None}),
            "overdue": Q(**{f"{case}due_at__lte": timezone.now()}),
            "awaiting_approval": Q(pk__in=approvals.awaiting().values("intent")),
        }


def for_display(rows: QuerySet[Intent]) -> QuerySet[Intent]:
    return rows.select_related("case").prefetch_related(
        "case__owner", "channel", "evidence", "decisions", "attempts"
    )


def _matching(filters: dict[str, Any], channels: list[Channel]) -> Q:
    matching = Q()
    if name := filters.get("channel"):
        matching &= Q(channel__in=[channel for channel in channels if channel.name == name])
    if state := filters.get("state"):
        matching &= Q(state=state)
    if owner := filters.get("owner"):
        matching &= Q(case__owner__username=owner, case__closed_at=None)
    if reference := filters.get("reference"):
        matching &= Q(id__in=_with_term(reference), reference=reference)
    if recipient := filters.get("recipient"):
        matching &= Q(id__in=_with_term(recipient), recipient__regex=_listed(recipient))
    if text := filters.get("q"):
        matching &= Q(id__in=_search(text))
    return matching


def _listed(recipient: str) -> str:
    return f"(^|, ){re.escape(recipient)}(,|$)"


def _with_term(text: str) -> Any:
    return Payload.objects.filter(search_terms__has_term_starting=search_term(text)).values("pk")


def _search(text: str) -> Any:
    """An address, reference, key or run by its start; an id of ours or the provider's, whole."""
    with suppress(ValueError):
        text = parse_address(text).mailbox
    ids = [text, text.strip("<>"), f"<{text}>"]
    found: list[Any] = [
        model.objects.filter(provider_id__in=ids)
        .exclude(provider_id="")
        .order_by()
        .values("intent")
        for model in (Attempt, Evidence)
    ]
    with suppress(ValueError):
        found.append(Payload.objects.filter(pk=UUID(text)).values("pk"))
    return _with_term(text).union(*found, all=True)
