"""Requests that wait for a second person."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from urllib.parse import urlencode

from django.db.models import Count, Max
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render

from console.pages.common import exports
from console.pages.common.confirm import Confirmation, ReasonForm, confirm, posted
from console.pages.common.frame import Request, page
from console.pages.intent import message
from console.pages.intent.wording import decision_wording, guidance
from console.queries import paging, visible
from ledger.access import content
from ledger.errors import Invalid
from reconciliation.decisions import approvals, deciding
from reconciliation.models import Action, Decision, Plan, Status
from reconciliation.standing import reviewers, steps
from reconciliation.standing.known import Standing

# The queue has the rest.
MOST_ROWS = 10
COLUMNS: exports.Columns[Decision] = {
    "intent": attrgetter("intent_id"),
    "reference": attrgetter("intent.reference"),
    **{
        name: attrgetter(name)
        for name in ("action", "status", "decided_by", "decided_at", "reason")
    },
    "evidence": lambda d: d.evidence and f"{d.evidence.finding}: {d.evidence.source}",
    **{name: attrgetter(name) for name in ("reviewed_by", "reviewed_at", "review_reason")},
}


@page
def waiting(request: Request) -> HttpResponseBase:
    if request.htmx:
        return _update(request)
    rows = visible.decisions(request.actor).filter(needs_approval=True)
    if exports.is_wanted(request):
        every = visible.decisions(request.actor).prefetch_related("intent", "evidence")
        return exports.respond("decisions", COLUMNS, lambda *at: paging.page(every, ["-id"], *at))
    rows = rows.select_related("intent__channel", "evidence")
    pending = rows.filter(status=Status.AWAITING_APPROVAL)
    # Read first, so that a request made while the page is drawn is not missed.
    newest = pending.order_by("id").values_list("id", flat=True).last() or 0
    cases = visible.cases(request.actor) & approvals.awaiting_rows()
    unsent = cases.aggregate(count=Count("pk"), newest=Max("id", default=0))
    limited = (cases & approvals.past_a_limit()).select_related("intent__channel")
    first = [case.intent for case in limited.order_by("due_at", "id")[:MOST_ROWS] if case.intent]
    shown = paging.page(pending, ["id"], request.GET.get("cursor"), 50)
    asked_about = [decision.intent for decision in shown.items]
    content.blank_unreadable(request.actor, [*asked_about, *first])
    live = ["awaiting_approval", "running", "paused"]
    plans = list(visible.plans(request.actor).filter(status__in=live).order_by("id"))
    drawn = {"row": [d.id for d in shown.items], "plan": [p.id for p in plans], "newest": newest}
    context = {
        "waiting": shown,
        "unsent": unsent["count"],
        "past_a_limit": guidance.Row.of_many(first),
        "requests": list(zip(shown.items, Standing.of_many(asked_about), strict=True)),
        "plans": plans,
        "answerable": [
            decision.id
            for decision in shown.items
            if not reviewers.why_not(decision, request.actor)
        ],
        "update_query": urlencode({**drawn, "case": unsent["newest"]}, doseq=True),
        "answered": rows.filter(plan=None)
        .exclude(status=Status.AWAITING_APPROVAL)
        .order_by("-id")[:20],
    }
    return render(request, "approvals/list.html", context)


def _update(request: Request) -> HttpResponse:
    """Cards are marked where they stand, and new requests are offered, so that nothing moves."""
    rows, plan_ids, newest, case_ids = (
        [int(text) for text in request.GET.getlist(name) if text.isdecimal() and len(text) < 19]
        for name in ("row", "plan", "newest", "case")
    )
    decisions, plans = visible.decisions(request.actor), visible.plans(request.actor)
    asked = decisions.filter(status=Status.AWAITING_APPROVAL, id__gt=max(newest, default=0))
    planned = plans.filter(status=Plan.Status.AWAITING_APPROVAL)
    newest_case = max(case_ids, default=0)
    unsent = visible.cases(request.actor) & approvals.awaiting_rows().filter(id__gt=newest_case)
    arrivals = (asked.exclude(id__in=rows), planned.exclude(id__in=plan_ids), unsent)
    context = {
        "ended": decisions.filter(id__in=rows).exclude(status=Status.AWAITING_APPROVAL),
        "plans": plans.filter(id__in=plan_ids),
        "new": sum(each.count() for each in arrivals),
        "was_empty": not (rows or plan_ids or newest_case),
    }
    return render(request, "approvals/update.html", context)


@page
def review(request: Request, decision_id: int) -> HttpResponse:
    decision = visible.decision(request.actor, decision_id)
    intent, action = decision.intent, Action(decision.action)
    known, role = Standing(intent), steps.Role.of(request.actor, intent.service)
    is_waiting = known.request == decision

    def act(reason: str) -> str:
        answers: dict[str, Callable[..., Decision]] = {
            # The form has shown the row as it is now.
            "approve": partial(deciding.approve, version=intent.version),
            "reject": approvals.reject,
            "withdraw": approvals.withdraw,
        }
        answer = answers.get(request.POST.get("answer", ""))
        if answer is None:
            raise Invalid("Choose whether to approve or reject.")
        status = answer(decision, actor=request.actor, reason=reason).status
        return "Approved." if status == Status.APPLIED else f"The request is {status}."

    wording = decision_wording.WORDING[action]
    shown = Confirmation(
        title=f"Request: {action.label.lower()}",
        consequence=wording.consequence,
        button=f"Approve: {wording.button[0].lower()}{wording.button[1:]}",
        is_dangerous=wording.is_dangerous,
        back=intent.get_absolute_url(),
        intent=intent,
        template="approvals/review.html",
        extra={
            "decision": decision,
            "harms": decision_wording.HARMS.get(action),
            "may": steps.offers(known, role) if is_waiting else {},
            "lapses_at": decision.asked_at + reviewers.LIFETIME,
            **message.preview(request, intent),
        },
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)
