"""Which rows the queue shows: its views, filters and search."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from django.contrib.auth.models import User
from django.db.models import Count, F, FilteredRelation, Q, QuerySet
from django.db.models.functions import Now
from django.db.models.lookups import Exact
from django.urls import reverse

from console.pages.intent.wording import guidance
from console.pages.queue.filters import RARE_KINDS, FilterForm
from console.queries import paging, searching, visible
from ledger import db
from ledger.access import content, roles
from ledger.actors import Actor
from ledger.db.compiled import Compiled, array_param
from ledger.models import Channel, Event, Intent
from ledger.states import State
from reconciliation.decisions import approvals
from reconciliation.incidents import buckets
from reconciliation.models import Case, CaseKind, Incident
from reconciliation.notifications import routes

# Counting a whole ledger would make the queue slower with every row.
COUNT_AT_MOST = 10_000
# A search that matches very many rows is counted only in the view that is open, and only so far.
BROAD_COUNT_AT_MOST = 1000
# The other views are of open cases.
OF_ROWS = ("all", "bounced")
SHOWN_IF_ANY = (*RARE_KINDS, "bounced")
_STATE_OF = {
    "failed": State.FAILED,
    "approval": State.QUEUED,
    "awaiting_caller": State.QUEUED,
    **dict.fromkeys(("disputed", "undone", "partly_refused", "bounced"), State.ACCEPTED),
}
_CASE_FIELDS = ("kind", "owner", "opened_at", "due_at")
_BY_DEADLINE, _NEWEST_FIRST = ["review_due", "id"], ["-id"]
_WITH_ITS_CASE: QuerySet[Any] = (
    Intent.objects.alias(open_case=FilteredRelation("case", condition=Q(case__closed_at=None)))
    # By aliases, since each filter on the relation itself would join the cases again.
    .alias(**{f"case_{name}": F(f"open_case__{name}") for name in _CASE_FIELDS})
    .annotate(review_due=F("open_case__due_at"))
)
_CHANNELS = Compiled(Channel.objects.filter(service__in=array_param("services", "bigint")))
MOST_COMPILED = 1000
_unfiltered: dict[tuple[object, ...], Compiled[Any]] = {}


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
        channels = _CHANNELS(services=db.array(services))
        form = FilterForm(query, channels)
        is_valid = form.is_valid()
        filters = {name: value for name, value in form.cleaned_data.items() if value}
        # A search is for a row in any state, unless it says otherwise.
        looks_everywhere = bool(
            filters.keys() & {"q", "state", "reference", "recipient", "incident"}
        )
        view = filters.pop("view", "all" if looks_everywhere else "needs_action")
        if "state" in filters and not _can_hold(view, filters["state"]):
            view = "all"
        matching, is_broad = _matching(filters, actor) if is_valid else (Q(pk__in=[]), False)
        # From here on the filters make addresses, so days are as they were typed.
        filters |= {name: query[name] for name in filters.keys() & {"from_day", "to_day"}}
        incident = visible.incident(actor, filters["incident"]) if "incident" in filters else None
        if incident:
            matching &= buckets.within(incident)
        if incident and "bucket" in filters:
            matching &= Q(Exact(buckets.bucket_of(incident), filters["bucket"]))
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

    def rows(self, view: str = "") -> QuerySet[Any]:
        """Each can be filtered by its open case's `_CASE_FIELDS`, as in `case_owner`."""
        view = view or self.view
        rows = self._in_view(view, _WITH_ITS_CASE).filter(self._owned("case_"))
        if view not in OF_ROWS:
            return rows.filter(self._case_views("case_")[view], review_due__isnull=False)
        return rows

    def page(self, cursor: str | None, limit: int) -> paging.Page[guidance.Row]:
        found = paging.in_parts(self._parts(), cursor, limit)
        channels = {channel.id: channel for channel in self.channels}
        for intent in found.items:
            if intent.channel_id in channels:
                intent.channel = channels[intent.channel_id]
        shown = guidance.Row.of_many(found.items)
        content.blank_unreadable(self.actor, found.items)
        return paging.Page(shown, found.next_cursor)

    def rowless_cases(self) -> QuerySet[Case]:
        """Discrepancies that no row is about. A filter on rows leaves them all out."""
        cases = Case.objects.open().filter(
            self._channel(), self._owned(""), service__in=self.services, intent=None
        )
        if self.view in OF_ROWS or self.matching or self._state(self.view):
            return cases.none()
        cases = cases.filter(self._case_views("")[self.view]).order_by("due_at", "id")
        return cases.select_related("discrepancy", "channel", "owner")

    def counts(self) -> dict[str, int]:
        """By view. Cases are counted without their rows, where the filters allow."""
        if self.is_broad:
            return {self.view: self.rows()[: BROAD_COUNT_AT_MOST + 1].count()}
        groups = self._by_kind_and_owner("needs_action")
        # A view that cannot hold the state is opened without it.
        in_any_state = self._by_kind_and_owner("") if "state" in self.filters else groups
        person = self.actor.person and self.actor.person.id
        # The large views in one scan of an index. Each of the rest has an index of its own.
        counts = {
            "needs_action": sum(n for *_, n in groups) - self._count("resending"),
            "mine": sum(n for _, owner, n in groups if owner == person),
            "unowned": sum(n for _, owner, n in groups if owner is None),
            **{view: self._count(view) for view in ("overdue", "awaiting_approval", *OF_ROWS)},
        }
        for view in (CaseKind.FAILED, *RARE_KINDS):
            among = groups if self._state(view) else in_any_state
            counts[view.value] = sum(n for kind, _, n in among if kind == view)
        return counts

    def count_in_words(self, view: str, count: int | None) -> str:
        most = BROAD_COUNT_AT_MOST if self.is_broad else COUNT_AT_MOST
        if count is None:
            return ""
        return f"{most:,}+" if count > most and (self.is_broad or view in OF_ROWS) else f"{count:,}"

    def _by_kind_and_owner(self, view: str) -> list[tuple[str, int | None, int]]:
        def groups() -> QuerySet[Any]:
            return self._cases(view).values_list("kind", "owner").annotate(rows=Count("*"))

        return self._compiled("groups", groups)() if self._is_unfiltered else list(groups())

    def _count(self, view: str) -> int:
        def found() -> QuerySet[Any]:
            if view == "resending":
                return self._cases(view).filter(intent__in=self._resending).values("pk")
            if view not in OF_ROWS:
                return self._cases(view).filter(self._case_views("")[view]).values("pk")
            is_owned = "owner" in self.filters
            rows = self.rows(view) if is_owned else self._in_view(view, Intent.objects.all())
            return rows.values("pk")[: COUNT_AT_MOST + 1]

        return (self._compiled(view, found) if self._is_unfiltered else found()).count()

    @property
    def _is_unfiltered(self) -> bool:
        """A filter that is not valid is not among `filters`, and matches nothing."""
        return not (self.is_narrowed or self.matching)

    def _compiled(self, name: str, rows: Callable[[], QuerySet[Any]]) -> Compiled[Any]:
        """With no filter, a count depends only on the services and their channels."""
        key = (name, *self.services, *((each.id, each.is_callers) for each in self.channels))
        if len(_unfiltered) > MOST_COMPILED:
            _unfiltered.clear()
        return _unfiltered.get(key) or _unfiltered.setdefault(key, Compiled(rows()))

    def _cases(self, view: str) -> QuerySet[Case]:
        """Those that the filters leave. The state counts only if there is a view."""
        state = self._state(view, "intent__") if view else Q()
        cases = Case.objects.open().filter(self._channel(), self._owned(""), state)
        if self.matching:
            cases = cases.filter(intent__in=Intent.objects.filter(self.matching))
        return cases.filter(service__in=self.services)

    def _parts(self) -> list[tuple[QuerySet[Intent], list[str]]]:
        """The view in its order. Rows with no deadline or no amount come last, newest first."""
        sort, view = self.filters.get("sort"), self.view
        if sort == "amount":
            rows, priced = self.rows(), self._shows_its_amount()
            return [
                (rows.filter(priced), ["-amount", "-id"]),
                (rows.exclude(priced), _NEWEST_FIRST),
            ]
        rows = self.rows()
        if view not in OF_ROWS:
            return [(rows, _BY_DEADLINE)]
        if sort == "deadline":
            with_a_case = rows.filter(review_due__isnull=False)
            return [
                (with_a_case, _BY_DEADLINE),
                (rows.filter(review_due__isnull=True), _NEWEST_FIRST),
            ]
        return [(rows, _NEWEST_FIRST)]

    def _shows_its_amount(self) -> Q:
        """As `content.blank_unreadable` decides. The order or cursor would give away any other."""
        readable = content.readable_services(self.actor)
        open_to_read = [c for c in self.channels if c.service_id in readable and not c.sensitive]
        return Q(amount__isnull=False) & (Q(gist_is_content=False) | Q(channel__in=open_to_read))

    def _in_view(self, view: str, rows: QuerySet[Any]) -> QuerySet[Any]:
        """As far as the row itself says."""
        bounced = searching.told_of(Event.BOUNCED) if view == "bounced" else Q()
        rows = rows.filter(self.matching, self._channel(), bounced, service__in=self.services)
        if self._state(view):
            return rows.filter(searching.in_state(self.filters["state"]), self._any_channel)
        return rows

    @cached_property
    def _any_channel(self) -> Q:
        """Naming the channels lets the index of states serve. Alerts may go by another's."""
        routed = Channel.objects.filter(name__in=[r["channel"] for r in routes.of(*self.services)])
        return Q(channel__in=[*self.channels, *routed])

    def _owned(self, case: str) -> Q:
        name = self.filters.get("owner")
        return Q(**{f"{case}owner__in": User.objects.filter(username=name)}) if name else Q()

    def _state(self, view: str, intent: str = "") -> Q:
        state = self.filters.get("state")
        return Q(**{f"{intent}state": state}) if state and _can_hold(view, state) else Q()

    def _channel(self) -> Q:
        """Apart from `matching`, because cases can be counted by it without their rows."""
        name = self.filters.get("channel")
        return Q(channel__in=[c for c in self.channels if c.name == name]) if name else Q()

    @cached_property
    def _resending(self) -> QuerySet[Any]:
        # No worker sends a caller's row, so that is still somebody's to chase.
        for_workers = [channel for channel in self.channels if not channel.is_callers]
        sending = Q(state=State.QUEUED, channel__in=for_workers)
        sending |= Q(state=State.IN_FLIGHT, channel__in=self.channels)
        return Intent.objects.filter(sending, in_doubt=True).values("id")

    def _case_views(self, case: str) -> dict[str, Q]:
        row = "id" if case else "intent"
        return {
            "needs_action": ~Q(**{f"{row}__in": self._resending}),
            "mine": Q(**{f"{case}owner": self.actor.person and self.actor.person.id}),
            "unowned": Q(**{f"{case}owner__isnull": True}),
            "overdue": Q(**{f"{case}due_at__lte": Now()}),
            "awaiting_approval": Q(**{f"{row}__in": approvals.awaiting().values("intent")}),
            **{kind.value: Q(**{f"{case}kind": kind}) for kind in (CaseKind.FAILED, *RARE_KINDS)},
        }


def _can_hold(view: str, state: str) -> bool:
    return _STATE_OF.get(view, state) == state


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
