"""Acting on many of the queue's rows: handing them over, dismissing them, or planning for them."""

from collections.abc import Iterator
from uuid import UUID

from django import forms
from django.db.models import Count, QuerySet, Sum
from django.http import HttpResponse
from django.shortcuts import redirect

from console.pages.common.confirm import Confirmation, ReasonForm, confirm
from console.pages.common.forms import choices
from console.pages.common.frame import Request, page
from console.pages.common.seen import Facts, Mark, Seen
from console.pages.queue import posting, selections
from ledger import limits, transitions
from ledger.access import roles
from ledger.errors import Conflict, Invalid, NotFound, Refusal
from ledger.models import Channel, Intent
from reconciliation.cases import opening, owning
from reconciliation.decisions import answering, approvals
from reconciliation.models import Action, Case, PlanStep
from reconciliation.plans import drafting
from reconciliation.standing.preconditions import DISMISSABLE
from reconciliation.standing.steps import Role, may_see_amounts

MAX_HANDED_OVER = 10_000


class ListedForm(ReasonForm):
    listed = forms.CharField(widget=forms.HiddenInput)


class HandOverForm(ListedForm):
    owner = forms.ChoiceField(label="New owner")


class AnswerForm(ListedForm):
    field_order = ["action"]

    action = forms.TypedChoiceField(
        label="What are they?",
        choices=[
            (Action.SAME_ACTION, "The same actions as the earlier rows: send nothing"),
            (Action.RELEASE, "Actions that were meant: send them"),
            (Action.DECLINE, "Not wanted: decline them"),
        ],
        coerce=Action,
        widget=forms.RadioSelect,
    )


def _chosen(request: Request) -> tuple[selections.Selection, QuerySet[Intent]]:
    """The ticked rows or, where the form says so, every row that the address's filters match."""
    selection = selections.Selection.read(request.actor, request.GET)
    if request.POST.get("scope") == "all":
        return selection, selection.rows()
    try:
        texts = request.POST.getlist("row") or request.POST.get("listed", "").split()
        ids = [UUID(text) for text in texts]
    except ValueError:
        ids = []
    if not ids:
        raise Invalid("No row is selected. Go back and tick some, or choose every row in the view.")
    chosen = Intent.objects.filter(id__in=ids, service__in=selection.services)
    if not chosen.exists():
        raise NotFound("None of those rows is there.")
    return selection, chosen


@page
@posting.post_only
def hand_over(request: Request) -> HttpResponse:
    selection, chosen = _chosen(request)
    found = _listed(request, chosen, Case.objects.open(), "open cases")
    for service_id in set(found.values()):
        roles.require_member(request.actor, service_id, or_admin=True)
    form = _form(request, HandOverForm, found)
    teams = [roles.people(service_id) for service_id in set(found.values()) or selection.services]
    in_every_team = (
        [person for person in teams[0] if all(person in team for team in teams)] if teams else []
    )
    form.fields["owner"].choices = choices(in_every_team, "Choose")  # type: ignore[attr-defined]

    def act(owner: str, reason: str, listed: str) -> str:
        count = owning.hand_over(
            Case.objects.filter(intent__in=found), actor=request.actor, owner=owner, reason=reason
        )
        return f"{_many(count, 'case')} {'is' if count == 1 else 'are'} now with {owner}."

    title = f"Reassign {_many(len(found), 'case')}"
    consequence = "Your reason is added to each row as a handover note. No deadline moves."

    def owners() -> Facts:
        theirs = Case.objects.open().filter(intent__in=found).values_list("owner__username")
        counts = {owner or "nobody": n for owner, n in theirs.annotate(Count("pk"))}
        return {"Who has them": ", ".join(f"{owner} {n}" for owner, n in sorted(counts.items()))}

    seen = Seen(request, owners, lambda: transitions.lock_all(found))
    shown = Confirmation(title, consequence, "Reassign", selection.address(), seen=seen)
    return confirm(request, shown, form, act)


@page
@posting.post_only
def dismiss(request: Request) -> HttpResponse:
    selection, chosen = _chosen(request)
    cases = Case.objects.open().filter(kind__in=DISMISSABLE)
    found = _listed(request, chosen, cases, "rows with cases that can be dismissed")
    for service_id in set(found.values() or chosen.values_list("service", flat=True)):
        roles.require_member(request.actor, service_id)

    def act(reason: str, listed: str) -> str:
        count = opening.dismiss_all(list(found), actor=request.actor, reason=reason)
        return f"Dismissed {_many(count, 'row')}."

    consequence = (
        "Nothing is sent, and the rows leave everyone's list. A failed row stays failed, and comes "
        "back if it is retried and fails again. Rows with other kinds of case are left alone."
    )
    title = f"Dismiss {_many(len(found), 'row')}"
    seen = _unchanged(request, cases, found)
    shown = Confirmation(title, consequence, "Dismiss", selection.address(), seen=seen)
    return confirm(request, shown, _form(request, ListedForm, found), act)


@page
@posting.post_only
def answer(request: Request) -> HttpResponse:
    selection, chosen = _chosen(request)
    cases = approvals.awaiting_rows()
    found = _listed(request, chosen, cases, "rows that wait for approval")
    for service_id in set(found.values() or chosen.values_list("service", flat=True)):
        roles.require_member(request.actor, service_id)

    def act(action: Action, reason: str, listed: str) -> str:
        made = answering.answer_all(list(found), action=action, actor=request.actor, reason=reason)
        refusals = [outcome.message for outcome in made.values() if isinstance(outcome, Refusal)]
        if refusals and len(refusals) == len(made):
            raise Conflict(refusals[0])
        left = f" {_many(len(refusals), 'row')} could not be. {refusals[0]}" if refusals else ""
        return f"Answered {_many(len(made) - len(refusals), 'row')}.{left}"

    shown = Confirmation(
        f"Answer {_many(len(found), 'row')}",
        "Each gets this decision of yours. Rows with other kinds of case are left alone."
        + "".join(f" {sentence}" for sentence in _past_limits(request, found)),
        "Answer them",
        selection.address(),
        seen=_unchanged(request, cases, found),
    )
    return confirm(request, shown, _form(request, AnswerForm, found), act)


def _past_limits(request: Request, found: dict[UUID, int]) -> Iterator[str]:
    """Money must not be approved unseen among the look-alikes of a job that ran twice."""
    cases = approvals.past_a_limit().filter(intent__in=found).values_list("channel")
    totals = cases.annotate(Count("pk"), Count("intent__units"), Sum("intent__units"))
    for channel_id, count, with_amounts, units in totals.order_by("channel"):
        channel = Channel.objects.get(id=channel_id)
        amounts = ""
        if channel.amount_pointer and may_see_amounts(
            channel, Role.of(request.actor, channel.service)
        ):
            parts = [limits.in_words(channel, units)] if with_amounts else []
            if unread := count - with_amounts:
                parts.append(f"{_many(unread, 'amount')} that cannot be read")
            amounts = f", for {' and '.join(parts)}"
        yield f"Sending them approves {_many(count, 'row')} past the limits of {channel}{amounts}."


def _unchanged(request: Request, cases: QuerySet[Case], found: dict[UUID, int]) -> Seen:
    def standing() -> Facts:
        theirs = cases.filter(intent__in=found)
        totals = theirs.aggregate(
            rows=Count("pk"), attempts=Sum("intent__attempt_count"), versions=Sum("intent__version")
        )
        return {
            "The number of rows": str(totals["rows"]),
            "The number of their attempts": str(totals["attempts"] or 0),
            "One of their timelines has something new.": Mark(totals["versions"]),
        }

    return Seen(request, standing, lambda: transitions.lock_all(found))


def _listed(
    request: Request, chosen: QuerySet[Intent], cases: QuerySet[Case], words: str
) -> dict[UUID, int]:
    """The chosen rows that have one of these cases, with their services."""
    rows = chosen.filter(id__in=cases.values("intent"))
    found = dict(rows.values_list("id", "service")[: MAX_HANDED_OVER + 1])
    if len(found) > MAX_HANDED_OVER or not (found or "listed" in request.POST):
        raise Invalid(f"Choose from 1 to {MAX_HANDED_OVER:,} {words}.")
    return found


def _form(request: Request, kind: type[ListedForm], found: dict[UUID, int]) -> ListedForm:
    """It carries the list, so that rows which arrive while a person types are left alone."""
    listed = " ".join(intent_id.hex for intent_id in found)
    return kind(
        request.POST.copy() if "listed" in request.POST else None, initial={"listed": listed}
    )


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@page
@posting.post_only
def plan(request: Request) -> HttpResponse:
    selection, chosen = _chosen(request)
    step = request.POST.get("step")
    return redirect(
        drafting.draft(
            chosen,
            step=PlanStep(step) if step in PlanStep.values else None,
            actor=request.actor,
            incident=selection.incident,
        )
    )
