"""Which rows the queue shows: its views, filters and search."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.db.models import Count, Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from console import paging, searching, visible
from console.pages.common.forms import Form, choices
from console.pages.intent import guidance
from ledger.access import roles
from ledger.actors import Actor
from ledger.models import Attempt, Channel, Intent
from ledger.models.attempt import PARTLY_REFUSED
from ledger.states import State
from reconciliation.decisions import approvals
from reconciliation.incidents import buckets
from reconciliation.models import Case, Incident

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
NOT_CASES = ("all", "partly_refused")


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
        matching = _matching(filters, channels, actor) if is_valid else Q(pk__in=[])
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
        return f"{reverse('queue')}?{self.query(without, **more)}"

    @property
    def order(self) -> list[str]:
        return ["-id"] if self.view in NOT_CASES else ["case__due_at", "id"]

    def rows(self, view: str = "") -> QuerySet[Intent]:
        view = view or self.view
        rows = Intent.objects.filter(self.matching, self._channel(), service__in=self.services)
        if view == "partly_refused":
            since = timezone.now() - PARTLY_REFUSED_FOR
            attempts = Attempt.objects.filter(PARTLY_REFUSED, ended_at__gte=since)
            return rows.filter(id__in=attempts.values("intent"))
        if view == "all":
            return rows
        open_cases = Q(case__isnull=False, case__closed_at=None)
        return rows.filter(open_cases, self._case_views("case__")[view])

    def page(self, cursor: str | None, limit: int) -> paging.Page[guidance.Row]:
        found = paging.page(self.rows().select_related("case"), self.order, cursor, limit)
        return paging.Page(guidance.Row.many(found.items), found.next_cursor)

    def counts(self) -> dict[str, int]:
        cases = Case.objects.filter(self._channel(), service__in=self.services, closed_at=None)
        if self.matching:
            cases = cases.filter(intent__in=Intent.objects.filter(self.matching))
        views = self._case_views("")
        counts = cases.aggregate(**{name: Count("pk", filter=q) for name, q in views.items()})
        others = {name: self.rows(name)[: COUNT_AT_MOST + 1].count() for name in NOT_CASES}
        return {**counts, **others}

    def _channel(self) -> Q:
        """Apart from `matching`, because cases can be counted by it without their rows."""
        name = self.filters.get("channel")
        return Q(channel__in=[c for c in self.channels if c.name == name]) if name else Q()

    def _case_views(self, case: str) -> dict[str, Q]:
        sending = Q(state=State.QUEUED) | Q(state=State.IN_FLIGHT)
        resending = Intent.objects.filter(sending, channel__in=self.channels, in_doubt=True)
        return {
            "needs_action": ~Q(pk__in=resending.values("id")),
            "mine": Q(**{f"{case}owner": self.actor.person}),
            "unowned": Q(**{f"{case}owner": None}),
            "overdue": Q(**{f"{case}due_at__lte": timezone.now()}),
            "awaiting_approval": Q(pk__in=approvals.awaiting().values("intent")),
        }


def _matching(filters: dict[str, Any], channels: list[Channel], actor: Actor) -> Q:
    matching = Q()
    if state := filters.get("state"):
        # Naming the channels lets the index of states serve.
        matching &= Q(state=state, channel__in=channels)
    if owner := filters.get("owner"):
        matching &= Q(case__owner__username=owner, case__closed_at=None)
    if reference := filters.get("reference"):
        matching &= searching.reference(reference)
    if recipient := filters.get("recipient"):
        matching &= searching.recipient(recipient)
    if text := filters.get("q"):
        matching &= searching.anything(text, actor)
    return matching
