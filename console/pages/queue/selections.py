"""Which rows the queue shows: its views, filters and search."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django.contrib.auth.models import User
from django.db.models import Count, Q, QuerySet
from django.db.models.lookups import Exact
from django.urls import reverse
from django.utils import timezone

from console import paging, searching, visible
from console.pages.intent import guidance
from console.pages.queue.filters import FilterForm
from ledger.access import content, roles
from ledger.actors import Actor
from ledger.models import Attempt, Channel, Event, History, Intent
from ledger.models.attempt import PARTLY_REFUSED
from ledger.states import State
from reconciliation import failures
from reconciliation.decisions import approvals
from reconciliation.incidents import buckets
from reconciliation.models import Case, Incident

# Counting a whole ledger would make the queue slower with every row.
COUNT_AT_MOST = 10_000
# A search that matches very many rows is counted only in the view that is open, and only so far.
BROAD_COUNT_AT_MOST = 1000
PARTLY_REFUSED_FOR = timedelta(days=14)
BOUNDED = ("all", "partly_refused")
NOT_CASES = (*BOUNDED, "failed")
WITH_FAILURES = ("mine", "unowned", "failed")
_IN_DOUBT = (State.UNKNOWN, State.QUEUED, State.IN_FLIGHT)
_STATES_OF = {
    "needs_action": (State.UNKNOWN,),
    "mine": (*_IN_DOUBT, State.FAILED),
    "unowned": (*_IN_DOUBT, State.FAILED),
    "overdue": _IN_DOUBT,
    "awaiting_approval": tuple(State),
    "failed": (State.FAILED,),
    "partly_refused": (State.ACCEPTED,),
    "all": tuple(State),
}
OPEN_CASE = Q(case__isnull=False, case__closed_at=None)
OPEN_FAILURE = Q(failure__isnull=False, failure__closed_at=None)
_BY_DEADLINE, _NEWEST_FIRST = ["case__due_at", "id"], ["-id"]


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
    is_broad: bool = False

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
        if "state" in filters and filters["state"] not in _STATES_OF[view]:
            view = "all"
        matching, is_broad = _matching(filters, actor) if is_valid else (Q(pk__in=[]), False)
        # From here on the filters make addresses, so days are as they were typed.
        filters |= {name: query[name] for name in filters.keys() & {"from_day", "to_day"}}
        incident = visible.incident(actor, filters["incident"]) if "incident" in filters else None
        if incident and "bucket" in filters:
            in_bucket = Exact(buckets.bucket_of(incident), filters["bucket"])
            matching &= buckets.within(incident) & Q(in_bucket)
        return cls(actor, services, channels, form, filters, view, matching, incident, is_broad)

    def query(self, without: str = "", **more: Any) -> str:
        given = {"view": self.view, **self.filters, **more}
        return urlencode({name: value for name, value in given.items() if name != without})

    def address(self, without: str = "", **more: Any) -> str:
        return f"{reverse('queue')}?{self.query(without, **more)}"

    def address_of(self, view: str) -> str:
        """Another view with these filters, less a state that it cannot hold."""
        return self.address("" if self._state(view) else "state", view=view)

    @property
    def is_narrowed(self) -> bool:
        return bool(self.filters.keys() - {"sort"})

    def rows(self, view: str = "") -> QuerySet[Intent]:
        view = view or self.view
        rows = self._filtered(view)
        if owner := self.filters.get("owner"):
            rows = rows.filter(id__in=_work_of(owner__username=owner))
        if view == "partly_refused":
            since = timezone.now() - PARTLY_REFUSED_FOR
            attempts = Attempt.objects.filter(PARTLY_REFUSED, ended_at__gte=since)
            return rows.filter(id__in=attempts.values("intent"))
        if view == "all":
            # Intents have no index by time, and their history has.
            if days := _days(self.form.cleaned_data, "at"):
                recorded = History.objects.filter(days, event=Event.RECORDED)
                return rows.filter(id__in=recorded.values("intent"))
            return rows
        if view == "failed":
            return self._failed(view)
        if view in WITH_FAILURES:
            return rows.filter(id__in=_work_of(owner=self._owner(view)))
        return self._in_doubt(view)

    def page(self, cursor: str | None, limit: int) -> paging.Page[guidance.Row]:
        parts = [(rows.select_related("case", "failure__owner"), by) for rows, by in self._parts()]
        found = paging.in_parts(parts, cursor, limit)
        shown = guidance.Row.many(found.items)
        content.screen(self.actor, found.items)
        return paging.Page(shown, found.next_cursor)

    def counts(self) -> dict[str, int]:
        """By view. Cases and failures are counted without their rows, where the filters allow."""
        if self.is_broad:
            return {self.view: self.rows()[: BROAD_COUNT_AT_MOST + 1].count()}
        cases = self._work(Case.objects.filter(closed_at=None), "incident")
        counts = cases.aggregate(
            **{
                name: Count("pk", filter=q & self._state(name, "intent__"))
                for name, q in self._case_views("").items()
            }
        )
        failed = self._work(failures.waiting(), "intent__case__incident").aggregate(
            **{
                name: Count(
                    "pk", filter=self._whose_failure(name, "") & self._state(name, "intent__")
                )
                for name in WITH_FAILURES
            }
        )
        for name, count in failed.items():
            counts[name] = counts.get(name, 0) + count
        for name in BOUNDED:
            counts[name] = self.rows(name)[: COUNT_AT_MOST + 1].count()
        return counts

    def count_in_words(self, view: str, count: int | None) -> str:
        most = BROAD_COUNT_AT_MOST if self.is_broad else COUNT_AT_MOST
        if count is None:
            return ""
        return f"{most:,}+" if count > most and (self.is_broad or view in BOUNDED) else f"{count:,}"

    def _parts(self) -> list[tuple[QuerySet[Intent], list[str]]]:
        """The view in its order. Rows with no deadline or no amount come last, newest first."""
        sort, view = self.filters.get("sort"), self.view
        if sort == "amount":
            rows, priced = self.rows(), self._shows_its_amount()
            return [
                (rows.filter(priced), ["-amount", "-id"]),
                (rows.exclude(priced), _NEWEST_FIRST),
            ]
        if view == "all" and sort == "deadline":
            rows = self.rows()
            settled = rows.filter(Q(in_doubt=False) | Q(state=State.CLOSED))
            return [(rows.filter(OPEN_CASE), _BY_DEADLINE), (settled, _NEWEST_FIRST)]
        if view in NOT_CASES:
            return [(self.rows(), _NEWEST_FIRST)]
        failed = [(self._failed(view), _NEWEST_FIRST)] if view in WITH_FAILURES else []
        return [(self._in_doubt(view), _BY_DEADLINE), *failed]

    def _shows_its_amount(self) -> Q:
        """As `content.screen` decides. The order, and the cursor, would give away any other."""
        readable = content.readable_services(self.actor)
        open_to_read = [c for c in self.channels if c.service_id in readable and not c.sensitive]
        return Q(amount__isnull=False) & (Q(gist_is_content=False) | Q(channel__in=open_to_read))

    def _filtered(self, view: str) -> QuerySet[Intent]:
        rows = Intent.objects.filter(self.matching, self._channel(), service__in=self.services)
        if self.incident:
            rows = rows.filter(case__incident=self.incident)
        # Naming the channels lets the index of states serve.
        return (
            rows.filter(state, channel__in=self.channels) if (state := self._state(view)) else rows
        )

    def _work(self, work: QuerySet[Any], incident: str) -> QuerySet[Any]:
        """The open cases, or the open failures, that the filters leave."""
        work = work.filter(self._channel(), self._owned(""), service__in=self.services)
        if self.incident:
            work = work.filter(**{incident: self.incident})
        return (
            work.filter(intent__in=Intent.objects.filter(self.matching)) if self.matching else work
        )

    def _in_doubt(self, view: str) -> QuerySet[Intent]:
        wanted = self._case_views("case__")[view] & self._owned("case__")
        return self._filtered(view).filter(OPEN_CASE, wanted)

    def _failed(self, view: str) -> QuerySet[Intent]:
        wanted = self._whose_failure(view, "failure__") & self._owned("failure__")
        return self._filtered(view).filter(OPEN_FAILURE, wanted)

    def _whose_failure(self, view: str, failure: str) -> Q:
        return Q() if view == "failed" else Q(**{f"{failure}owner": self._owner(view)})

    def _owned(self, work: str) -> Q:
        name = self.filters.get("owner")
        return Q(**{f"{work}owner__username": name}) if name else Q()

    def _owner(self, view: str) -> User | None:
        return self.actor.person if view == "mine" else None

    def _state(self, view: str, intent: str = "") -> Q:
        state = self.filters.get("state")
        return Q(**{f"{intent}state": state}) if state in _STATES_OF[view] else Q()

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


def _work_of(**whose: Any) -> QuerySet[Any]:
    """The ids of the open cases and failed rows that someone owns."""
    cases = Case.objects.filter(closed_at=None, **whose).values("pk")
    return cases.union(failures.waiting().filter(**whose).values("pk"), all=True)


def _days(filters: dict[str, Any], field: str) -> Q:
    bounds = {f"{field}__gte": filters.get("from_day"), f"{field}__lt": filters.get("to_day")}
    return Q(**{name: moment for name, moment in bounds.items() if moment})


def _matching(filters: dict[str, Any], actor: Actor) -> searching.Search:
    """What the filters ask of the row itself."""
    matching = _days(filters, "created_at")
    if reference := filters.get("reference"):
        matching &= searching.reference(reference)
    if recipient := filters.get("recipient"):
        matching &= searching.recipient(recipient)
    found = searching.search(filters["q"], actor) if "q" in filters else searching.Search(Q())
    return searching.Search(matching & found.matching, found.is_broad)
