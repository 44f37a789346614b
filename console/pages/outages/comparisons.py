"""A recorded comparison, and the discrepancies that have no row's page to stand on."""

from collections import Counter
from operator import attrgetter
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count, Max, Q, QuerySet
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect

from console.pages.common import exports
from console.pages.common.confirm import Confirmation, ReasonForm, confirm, posted
from console.pages.common.forms import choices
from console.pages.common.frame import Request, page
from console.pages.common.seen import Facts, Mark, Seen
from console.queries import paging, visible
from ledger.access import roles
from ledger.errors import Conflict
from ledger.models import Channel
from reconciliation.cases import opening, owning
from reconciliation.comparisons import daily
from reconciliation.imports import confirming, matching, uploads
from reconciliation.models import (
    Case,
    CaseKind,
    Decision,
    DiscrepancyKind,
    Import,
    Listing,
    Origin,
    Status,
)
from reconciliation.standing import steps

PAGE_SIZE = 200
_AMOUNTS: exports.Columns[Listing] = {
    "provider_amount": lambda each: _plain(each.discrepancy.amount),
    "provider_currency": attrgetter("discrepancy.currency"),
    "ledger_amount": lambda each: _plain(each.discrepancy.ledger_amount),
    "ledger_currency": attrgetter("discrepancy.ledger_currency"),
}
_COLUMNS: exports.Columns[Listing] = {
    "kind": attrgetter("discrepancy.kind"),
    "line": attrgetter("line"),
    "intent": attrgetter("discrepancy.intent_id"),
    "reference": lambda each: each.discrepancy.intent and each.discrepancy.intent.reference,
    **{
        name: attrgetter(f"discrepancy.{name}")
        for name in ("provider_id", "at", "explained_by", "explained_at", "explanation")
    },
}


class OwnerForm(ReasonForm):
    owner = forms.ChoiceField(label="Owner")


def shows_amounts(request: Request, channel: Channel) -> bool:
    """Admins and auditors have them in the evidence pack anyway."""
    role = steps.Role.of(request.actor, channel.service)
    return steps.may_see_amounts(channel, role) or not role.is_member


def result(request: Request, file: Import) -> HttpResponseBase:
    """An import's own page, where it can be printed, exported and withdrawn."""
    if "shown" in request.POST:
        messages.info(request, "That file is already recorded as evidence.")
        return redirect(file)
    listings = file.listings.select_related("discrepancy__intent")
    if kind := _kind(request):
        listings = listings.filter(discrepancy__kind=kind)
    has_amounts = shows_amounts(request, file.channel)
    if exports.is_wanted(request):
        columns = {**_COLUMNS, **(_AMOUNTS if has_amounts else {})}
        name = f"comparison-{file.id}"
        return exports.respond(name, columns, lambda *at: paging.page(listings, ["id"], *at))
    if request.method == "POST":
        roles.require_member(request.actor, file.channel.service_id)

    def act(reason: str) -> str:
        in_doubt = uploads.withdraw(file, actor=request.actor, reason=reason)
        return f"The import is withdrawn. Settled rows that are unknown again: {in_doubt:,}."

    consequence = (
        "Its findings, and any confirmations of its probable matches, stay on record and no longer "
        "count. Plans skip its rows, and a row that was settled or closed on this file alone goes "
        "back to unknown. Its discrepancies' cases end. Nothing is unsent."
    )
    found = paging.page(listings, ["id"], request.GET.get("cursor"), PAGE_SIZE)
    own = file.evidence.filter(origin=Origin.IMPORT)
    outcomes = own.values_list("finding", "resemblance", "several_matches")
    shown = Confirmation(
        f"Comparison with {file.filename[:60]}",
        consequence,
        "Withdraw this import",
        file.channel.get_absolute_url(),
        template="imports/recorded.html",
        extra={
            "file": file,
            "figures": file.comparison,
            "kinds": counted(file.comparison),
            "kind": kind,
            "listed": [(each.line, each.discrepancy) for each in found.items],
            "next_cursor": found.next_cursor,
            "shows_amounts": has_amounts,
            "is_member": roles.is_member(request.user, file.channel.service_id),
            "open_cases": _cases_of(listings).count(),
            "findings": Counter(matching.outcome(*step) for step in outcomes).most_common(),
            "waiting": confirming.waiting(file).count(),
            "confirmed": file.evidence.filter(origin=Origin.PERSON).count(),
            "decided": Decision.objects.filter(evidence__file=file, status=Status.APPLIED).count(),
        },
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)


def counted(figures: dict[str, Any] | None) -> list[tuple[DiscrepancyKind, int]]:
    return [(kind, figures["counts"][kind]) for kind in DiscrepancyKind] if figures else []


@page
def explain_all(request: Request, import_id: int) -> HttpResponse:
    file = visible.imported(request.actor, import_id)
    roles.require_member(request.actor, file.channel.service_id)
    listings = file.listings.all()
    if kind := _kind(request):
        listings = listings.filter(discrepancy__kind=kind)
    cases = _cases_of(listings)

    def act(reason: str) -> str:
        return f"Explained: {opening.explain(cases, actor=request.actor, reason=reason):,}."

    def facts() -> Facts:
        totals = cases.aggregate(open=Count("id"), versions=Max("intent__discrepancies"))
        return {
            "The number of open cases": str(totals["open"]),
            "One of their rows has a new discrepancy.": Mark(totals["versions"]),
        }

    shown = Confirmation(
        f"Explain {cases.count():,} at once",
        "Each of these cases ends with this one explanation. Nothing is sent or unsent.",
        "Explain them",
        file.get_absolute_url(),
        seen=Seen(request, facts, lambda: opening.lock(cases)),
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)


@page
def discrepancy(request: Request, discrepancy_id: int) -> HttpResponse:
    found = visible.discrepancy(request.actor, discrepancy_id)
    if found.intent_id:
        return redirect(found)
    cases = Case.objects.filter(discrepancy=found)
    is_member = roles.is_member(request.user, found.channel.service_id)

    def act(reason: str) -> str:
        roles.require_member(request.actor, found.channel.service_id)
        if not opening.explain(cases, actor=request.actor, reason=reason):
            raise Conflict("It has no open case. Somebody may have explained it meanwhile.")
        return "It is explained."

    shown = Confirmation(
        found.get_kind_display(),
        "Say what it is, and what was done about it. Nothing is sent or unsent.",
        "Explain it",
        found.get_absolute_url(),
        template="imports/discrepancy.html",
        extra={
            "discrepancy": found,
            "case": cases.open().first(),
            "listings": found.listings.select_related("file").defer("file__content").order_by("id"),
            "shows_amounts": shows_amounts(request, found.channel),
            "is_member": is_member,
        },
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)


@page
def reassign(request: Request, discrepancy_id: int) -> HttpResponse:
    found = visible.discrepancy(request.actor, discrepancy_id)
    roles.require_member(request.actor, found.channel.service_id, or_admin=True)
    cases, form = Case.objects.open().filter(discrepancy=found), OwnerForm(posted(request))
    form.initial = {"owner": request.user.username}
    form.fields["owner"].choices = choices(roles.people(found.channel.service_id))  # type: ignore[attr-defined]

    def act(owner: str, reason: str) -> str:
        if not owning.hand_over(cases, actor=request.actor, owner=owner, reason=reason):
            raise Conflict("It has no open case.")
        return f"The case is with {owner}."

    def facts() -> Facts:
        return {"Who has it": cases.values_list("owner__username", flat=True).first() or "nobody"}

    shown = Confirmation(
        "Reassign",
        "The new owner answers for it. The deadline stays.",
        "Save the case",
        found.get_absolute_url(),
        seen=Seen(request, facts, lambda: opening.lock(cases)),
    )
    return confirm(request, shown, form, act)


@page
def compare_now(request: Request, name: str) -> HttpResponse:
    channel = visible.channel(request.actor, name)
    roles.require_member(request.actor, channel.service_id)
    if request.method != "POST":
        return redirect(channel)
    try:
        file, _ = daily.compare_now(channel, actor=request.actor)
    except Conflict as refusal:
        messages.warning(request, refusal.message)
        return redirect(channel)
    return redirect(file)


def _kind(request: Request) -> DiscrepancyKind | None:
    asked = request.GET.get("kind")
    return DiscrepancyKind(asked) if asked in DiscrepancyKind.values else None


def _cases_of(listings: QuerySet[Listing]) -> QuerySet[Case]:
    unexplained = listings.filter(discrepancy__explained_at=None)
    about = Q(discrepancy__in=unexplained.values("discrepancy"))
    about |= Q(intent__in=unexplained.values("discrepancy__intent"))
    return Case.objects.open().filter(about, kind=CaseKind.DISCREPANCY)


def _plain(amount: Any) -> str | None:
    return None if amount is None else f"{amount.normalize():f}"
