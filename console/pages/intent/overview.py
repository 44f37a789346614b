"""A row's page, where evidence is recorded."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import prefetch_related_objects
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from console import visible
from console.api.problems import status_of
from console.pages.common.forms import Form, words_field
from console.pages.common.frame import Request, page
from console.pages.common.seen import Moved, Seen
from console.pages.intent import customer, guidance
from console.templatetags.onceward import in_zone
from ledger import replay_cover, transitions, twins
from ledger.access import content, roles
from ledger.errors import Conflict, Refusal, ReplayNotCovered, TwinStandsIn
from ledger.models import Intent
from ledger.states import State
from reconciliation.evidence import findings, look_ups, provider_events
from reconciliation.incidents import journal
from reconciliation.models import Action, Evidence, Finding

HISTORY_SHOWN = 200
# The one decision to put first: proof where there is some, and otherwise the safe resend.
_SUGGESTED = (Action.MARK_ACCEPTED, Action.MARK_FAILED, Action.REPLAY)


class EvidenceForm(Form):
    source = forms.CharField(
        label="What did you check?",
        help_text="For example the provider's activity log, or the customer by phone.",
        max_length=500,
    )
    finding = forms.ChoiceField(
        label="What did you find?",
        widget=forms.RadioSelect,
        choices=[
            (Finding.ACCEPTED, "Accepted: the provider has it, or it arrived"),
            (Finding.NOT_ACCEPTED, "Not accepted: the provider confirms that it did not act"),
            (Finding.NOTHING_FOUND, "Nothing found: the search was empty, which is not proof"),
            (Finding.INCONCLUSIVE, "Inconclusive: the check failed, or several things matched"),
        ],
    )
    provider_id = forms.CharField(
        label="The provider's id, if you saw one", required=False, max_length=255
    )
    note = words_field("Note", required=False)


@page
def show(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    if request.htmx:
        return _update(request, intent)
    form, status = EvidenceForm(request.POST if request.method == "POST" else None), 200
    seen = Seen.on(
        request, intent, lambda row: {"The latest attempt": f"number {row.attempt_count}"}
    )
    if form.is_bound:
        status = 400
        if form.is_valid():
            try:
                seen.then(lambda: findings.record(intent, actor=request.actor, **form.cleaned_data))
                messages.success(request, "Evidence recorded. Nothing changes until you decide.")
                return redirect(intent)
            except Refusal as refusal:
                if not_before := refusal.facts.get("not_before"):
                    refusal.message += f" That is at {in_zone(not_before, seconds=True)}."
                if isinstance(refusal, Moved):
                    refusal.message += " Check again, so that your finding speaks for it too."
                form.refuse(refusal)
                status = status_of(refusal)
    context = {"form": form, "seen": seen, **_context(request, intent)}
    return render(request, "intent/page.html", context, status=status)


@require_POST
@page
def check_now(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    if look_ups.check_now(intent, actor=request.actor):
        messages.success(request, "The provider's records were checked.")
    else:
        messages.info(request, "The provider cannot be asked just now. This row is next in line.")
    return redirect(intent)


def _update(request: Request, intent: Intent) -> HttpResponse:
    """Says that the page is out of date, and leaves whatever the person is typing alone."""
    owner_id = intent.case.owner_id if intent.case_is_open else None
    context = {
        "intent": intent,
        "has_changed": request.GET.get("version") != str(intent.version),
        "owner_changed": request.GET.get("owner") != str(owner_id or ""),
    }
    return render(request, "intent/update.html", context)


def _context(request: Request, intent: Intent) -> dict[str, Any]:
    prefetch_related_objects([intent], "attempts__permit", "evidence", "decisions__evidence")
    row = guidance.Row(intent)
    options = row.options()
    if not roles.is_owner(request.user, intent.service_id):
        only_owners = "Only one of the service's owners can do this."
        options = [
            o._replace(obstacle=only_owners) if o.action == Action.REOPEN else o for o in options
        ]
    # Addresses that were refused, or that events name, may be blind copies.
    delivery = list(provider_events.about(intent)[:100])
    names_people = row.refused_recipients or any(notice.recipient for notice in delivery)
    may_read = not names_people or content.is_shown(request.actor, intent)
    allowed = [option.action for option in options if not option.obstacle]
    context: dict[str, Any] = {
        "intent": intent,
        "row": row,
        "is_member": roles.is_member(request.user, intent.service_id),
        "options": options,
        "suggested": next(
            (a for a in _SUGGESTED if a in allowed and not row.awaiting_approval), None
        ),
        "takes_evidence": hasattr(intent, "case") and intent.state != State.IN_FLIGHT,
        "can_cancel": intent.has_not_left,
        "settles_at": replay_cover.settles_at(intent) if row.case else None,
        "twins": twins.unresolved(intent.service_id, intent.twin_hash).exclude(id=intent.id)[:5],
        "recipients": [name for name in intent.recipient.split(", ") if name],
        "notices": delivery,
        "may_read": may_read,
        "customer_wording": customer.wording(row, delivery, may_read=may_read),
        "outage": (outage := intent.case.incident if hasattr(intent, "case") else None),
        "outage_notes": journal.notes(outage.id)[:3] if outage else [],
        "steps": [
            (step, times, _why_void(intent, step))
            for step, times in _without_repeats(intent.evidence.all())
        ],
        "repeats": intent.suppressions.count(),
        "history": intent.history.order_by("-id")[:HISTORY_SHOWN],
        "incidents": intent.incidents.all(),
    }
    try:
        transitions.check_retry(intent)
    except TwinStandsIn as refusal:
        context["stand_in"] = refusal.facts["intent"]
    except Conflict as refusal:
        context["retry_obstacle"] = refusal.message
    if row.case:
        with suppress(ReplayNotCovered):
            context["cover"] = replay_cover.of(intent)
    return context


def _why_void(intent: Intent, step: Evidence) -> str:
    if step.is_withdrawn:
        taken_back = step.withdrawal
        when = in_zone(taken_back.withdrawn_at)
        return f"Withdrawn by {taken_back.withdrawn_by}, {when}: {taken_back.reason}"
    if not hasattr(intent, "case"):
        return ""
    if step.id <= intent.case.disregard_evidence_through:
        return "The row has since been reopened or restored."
    if intent.case_is_open and step.after_attempt != intent.attempt_count:
        return "It came before the latest attempt."
    return ""


def _without_repeats(steps: Iterable[Evidence]) -> list[tuple[Evidence, int]]:
    """Newest first, with each run of look-ups that found the same shown once, and counted."""
    runs = groupby(
        steps, lambda s: s.id if s.is_a_persons_word else (s.after_attempt, s.finding, s.note)
    )
    return [(run[-1], len(run)) for run in (list(run) for _, run in runs)][::-1]
