"""A plan's page: its preview, its approval and its progress."""

from operator import attrgetter
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRefresh

from console.pages.common import exports
from console.pages.common.confirm import Confirmation, ReasonForm, confirm, posted
from console.pages.common.frame import Request, page
from console.pages.common.seen import Seen
from console.pages.intent.wording import decision_wording
from console.queries import paging, visible
from ledger.access import content, roles
from ledger.errors import Invalid
from ledger.models import Channel, Intent
from ledger.states import ClosedReason, State
from reconciliation.decisions import approvals, deciding
from reconciliation.decisions.plan_status import STAGES
from reconciliation.errors import PlanMovedOn
from reconciliation.incidents import figures
from reconciliation.models import Action, Evidence, Plan, PlanItem, PlanStep
from reconciliation.models.plan import SENDING_STEPS
from reconciliation.plans import control, progress
from reconciliation.standing import reviewers

COLUMNS: exports.Columns[PlanItem] = {
    "intent": attrgetter("intent_id"),
    "reference": attrgetter("intent.reference"),
    "recipient": attrgetter("intent.recipient"),
    **{name: attrgetter(name) for name in ("version", "step", "outcome", "why_skipped")},
    "state": attrgetter("intent.state"),
    "result": attrgetter("result"),
}


class SubmitForm(ReasonForm):
    sends_per_second = forms.FloatField(
        label="Sends a second, at most",
        initial=20,
        help_text="The channel's own limits apply too.",
    )


class ClosingForm(SubmitForm):
    closed_reason = forms.ChoiceField(
        label="Its rows to close are",
        choices=[(why.value, why.label) for why in deciding.CLOSED_REASONS],
        required=False,
    )


@page
def show(request: Request, plan_id: int) -> HttpResponseBase:
    plan = visible.plan(request.actor, plan_id)
    items = progress.items(plan).select_related("intent__channel")
    if exports.is_wanted(request):
        return exports.respond(
            f"plan-{plan.id}", COLUMNS, lambda *at: paging.page(items, ["place"], *at)
        )
    if request.GET.get("only") == "skipped":
        items = items.filter(outcome=PlanItem.Outcome.SKIPPED)
    listed, stage = (
        paging.page(items, ["place"], request.GET.get("cursor"), 25),
        f"{plan.status}{plan.run_through}",
    )
    if request.htmx:
        # The controls change with the status, so whatever was being typed no longer applies.
        if request.GET.get("seen") != stage:
            return HttpResponseClientRefresh()
        if not plan.run_through:
            return HttpResponse(status=204)
        update = {"is_update": True, "items": listed, **_progress(plan)}
        return render(request, "plans/update.html", update)
    if (answer := request.POST.get("answer")) in ("pause", "go_on", "discard"):
        return _apply_control(request, plan, answer)
    closes = plan.items.filter(step=PlanStep.CLOSE).exists()
    is_submitting = answer == "submit" or (plan.status == Plan.Status.DRAFT and not answer)
    submit_form = ClosingForm if closes else SubmitForm
    form = (submit_form if is_submitting else ReasonForm)(posted(request))

    def act(**fields: Any) -> str:
        answers: dict[str | None, Any] = {
            "submit": control.submit,
            "approve": control.approve,
            "reject": approvals.reject,
        }
        if answer not in answers:
            raise Invalid("Choose what to do with the plan.")
        changed = answers[answer](plan, actor=request.actor, **fields)
        return f"The plan is {changed.get_status_display().lower()}."

    is_risky = plan.items.filter(step=PlanStep.RESEND_AT_RISK).exists()
    content.blank_unreadable(request.actor, [item.intent for item in listed.items])
    with_a_step = Intent.objects.filter(id__in=plan.items.exclude(step="").values("intent"))
    to_send = Intent.objects.filter(
        id__in=plan.items.filter(step__in=SENDING_STEPS).values("intent")
    )
    extra = {
        "items": listed,
        # Reloading the answer to a form would send that form again.
        "is_watched": request.method == "GET"
        and (not plan.has_ended or control.outstanding(plan) > 0),
        "is_running": plan.status == Plan.Status.RUNNING,
        "stage": stage,
        "money": figures.money(figures.subtotals(with_a_step), request.actor),
        "money_to_send": figures.money(figures.subtotals(to_send), request.actor),
        "closed_as": ClosedReason(plan.closed_reason).label if closes and plan.reason else "",
        "ending": progress.ending(plan),
        "is_member": roles.is_member(request.user, plan.service_id),
        "obstacle": reviewers.why_not(plan, request.actor),
        "harms": decision_wording.HARMS[Action.RESEND_AT_RISK] if is_risky else None,
        "sources": _sources(plan),
        **_progress(plan),
    }
    button = "Approve: send again and risk duplicates" if is_risky else "Approve this list"
    shown = Confirmation(
        str(plan),
        "",
        button,
        plan.get_absolute_url(),
        is_risky,
        template="plans/page.html",
        extra=extra,
        seen=_seen(request, plan),
    )
    return confirm(request, shown, form, act)


@page
def cancel(request: Request, plan_id: int) -> HttpResponse:
    plan = visible.plan(request.actor, plan_id)
    roles.require_member(request.actor, plan.service_id)

    if plan.has_ended and request.method != "POST":
        messages.info(request, f"The plan is already {plan.status_in_words.lower()}.")
        return redirect(plan)

    def act(reason: str) -> str:
        control.cancel(plan, actor=request.actor, reason=reason)
        return "The plan is cancelled."

    consequence = (
        "Rows that it has not reached stay as they are. A waiting resend of a row in doubt is "
        "stopped. All else that it has done stays done, so a safe retry that is queued still goes."
    )
    shown = Confirmation(
        f"Cancel plan {plan.id}",
        consequence,
        "Cancel the plan",
        plan.get_absolute_url(),
        seen=_seen(request, plan),
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)


def _seen(request: Request, plan: Plan) -> Seen:
    """Whether it has started. Cancelling must not lose a race with the plan's own progress."""
    locked = Plan.objects.select_for_update(no_key=True)
    return Seen(
        request,
        lambda: {"Its approver": plan.approved_by},
        lambda: plan.refresh_from_db(from_queryset=locked),
    )


def _apply_control(request: Request, plan: Plan, answer: str) -> HttpResponse:
    try:
        if answer == "pause":
            control.pause(plan, actor=request.actor)
        elif answer == "discard":
            control.discard(plan, actor=request.actor)
        else:
            seen = request.POST.get("seen_through", "")
            control.resume(
                plan, actor=request.actor, seen_through=int(seen[:10]) if seen.isdecimal() else 0
            )
    except PlanMovedOn as refusal:
        messages.info(request, refusal.message)
    return redirect(plan)


def _sources(plan: Plan) -> list[Any]:
    """The evidence that an approver is asked to rely on."""
    if plan.status not in (Plan.Status.DRAFT, Plan.Status.AWAITING_APPROVAL):
        return []
    steps = Evidence.objects.filter(
        withdrawal=None, intent__in=control.waiting(plan).values("intent")
    )
    grouped = steps.values("finding", "source", "recorded_by").annotate(
        rows=Count("intent", distinct=True)
    )
    return list(grouped.order_by("-rows")[:8])


def _paused(plan: Plan) -> list[Channel]:
    """The channels on which a row that it has queued cannot go."""
    paused = Channel.objects.filter(service=plan.service_id, flow__paused_at__isnull=False)
    queued = control.sent(plan).filter(state=State.QUEUED)
    return [channel for channel in paused if queued.filter(channel=channel).exists()]


def _progress(plan: Plan) -> dict[str, Any]:
    counts = progress.count(plan)
    totals = progress.in_all(counts)
    steps = [(step.label, counts[step]) for step in PlanStep if step in counts]
    listed = sum(sum(results.values()) for _, results in steps)
    waiting = totals.get(progress.Result.WAITING, 0)
    sent = progress.items(plan).filter(result=progress.Result.SENT)
    is_between_stages = listed - waiting >= plan.run_through
    rest = (
        f"the next {min(waiting, STAGES[1] - STAGES[0])}"
        if plan.run_through == STAGES[0]
        else f"the remaining {waiting:,}"
    )
    return {
        "plan": plan,
        "steps": steps,
        "total": sum(totals.values()),
        "listed": listed,
        "first_stage": min(listed, STAGES[0]),
        "paused": _paused(plan),
        "reached": listed - waiting - totals.get(progress.Result.QUEUED, 0),
        "totals": totals,
        "skipped": figures.tally(
            plan.items.filter(outcome=PlanItem.Outcome.SKIPPED), "why_skipped"
        ).items(),
        "sent": figures.tally(sent, "intent__state").items(),
        "go_on": f"Run {rest}" if is_between_stages else "Go on",
    }
