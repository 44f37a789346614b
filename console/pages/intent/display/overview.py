"""A row's page, and the updates that keep it true while it is open."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import Any

from django.db.models import Count, Min, Q, Sum, prefetch_related_objects
from django.http import HttpResponse
from django.shortcuts import render

from console.pages.common.frame import Request
from console.pages.intent import message
from console.pages.intent.display import next_case, offers, presence, timeline
from console.pages.intent.wording import customer, guidance, story
from console.queries import visible
from console.templatetags.onceward import in_zone
from ledger import replay_cover
from ledger.access import content
from ledger.db.compiled import Compiled, param
from ledger.errors import ReplayNotCovered
from ledger.models import Event, Intent, Suppression
from reconciliation.evidence import provider_events
from reconciliation.incidents import journal
from reconciliation.models import (
    CaseKind,
    Discrepancy,
    Evidence,
    Incident,
    PendingErasure,
    ReceivedEvent,
)
from reconciliation.models.evidence import Resemblance
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role, may_see_amounts

COMMENTS_UP_FRONT = 2
# What the whole page reads of a row, and can fetch with it.
JOINED = ("service", "channel__flow", "replaced_by", "replaces")

_OWN = Q(intent=param("id"))
_EVENTS = Compiled(ReceivedEvent.objects.filter(_OWN).values_list("intent").annotate(Count("id")))
_REPEATS = Compiled(Suppression.objects.filter(_OWN).values_list("intent").annotate(Sum("count")))
_ERASURE = Compiled(PendingErasure.objects.filter(_OWN))
_OUTAGE = Compiled(Incident.objects.filter(id=param("id")))
_INCIDENTS = Compiled(Incident.objects.filter(_OWN))


def render_page(request: Request, intent: Intent, status: int = 200, **forms: Any) -> HttpResponse:
    """`forms` are those that were sent and refused, with what they had seen."""
    # What was refused may have been refused because the row has moved.
    intent = visible.intent(request.actor, intent.id) if forms else intent
    context = _context(request, intent)
    # Whoever works on a case needs to see what it was. Any other row's content is read on request.
    if context["row"].case and "sides" not in context and intent.has_payload:
        shown = message.preview(request, intent)
        context["preview"] = None if "withheld" in shown else shown
    return render(request, "intent/page.html", context | forms, status=status)


def update(request: Request, intent: Intent) -> HttpResponse:
    """The browser leaves out any part that the person is using."""
    if request.GET.get("mark") == _change_marker(Standing(intent)):
        here = {"others": presence.others(intent, request.user)}
        return render(request, "intent/update.html", here)
    context = _context(request, intent) | {
        "has_news": True,
        "has_changed": request.GET.get("version") != str(intent.version),
    }
    return render(request, "intent/update.html", context)


def _change_marker(known: Standing) -> str:
    """Differs whenever the page would."""
    last = max((entry.id for entry in known.entries if entry.event != Event.READ), default=None)
    counts = f"{len(known.record)}-{dict(_EVENTS(id=known.intent.id)).get(known.intent.id, 0)}"
    return f"{known.intent.version}-{last}-{counts}"


def _context(request: Request, intent: Intent) -> dict[str, Any]:
    row = guidance.Row(intent)
    # First, so that whatever changes while the rest is read brings an update.
    mark = _change_marker(row)
    prefetch_related_objects([intent], "attempts__permit")
    prefetch_related_objects(row.decisions, "evidence")
    content.blank_unreadable(request.actor, [intent])
    # Addresses that were refused, or that events name, may be blind copies.
    delivery = provider_events.about(intent)[:100]
    names_people = row.refused_recipients or any(event.recipient for event in delivery)
    may_read = not names_people or content.is_shown(request.actor, intent)
    doubt = row.cases.get(CaseKind.UNKNOWN)
    outage = _OUTAGE.first(id=doubt.incident_id) if doubt and doubt.incident_id else None
    repeats = dict(_REPEATS(id=intent.id)).get(intent.id, 0)
    look_alikes = (
        intent.suppressions.filter(is_look_alike=True).order_by("-id")[:5] if repeats else []
    )
    context: dict[str, Any] = {
        "intent": intent,
        "row": row,
        "mark": mark,
        "others": presence.others(intent, request.user),
        "what_happened": story.what_happened(intent),
        "comments": row.comments[:COMMENTS_UP_FRONT],
        "handover": story.handover(row),
        "ended_request": story.ended_request(row),
        "look_here": story.look_here(intent),
        "search_terms": story.search_terms(intent),
        "twins": row.unresolved_twins,
        "recipients": [name for name in intent.recipient.split(", ") if name],
        "may_read": may_read,
        "may_open_files": content.may_read(request.actor, intent.service),
        "customer_wording": customer.wording(row, delivery, may_read=may_read),
        "outage": outage,
        "outage_note": outage and journal.latest_note(outage.id),
        "steps": [
            (step, times, _why_void(row, step)) for step, times in _without_repeats(row.record)
        ],
        "erasure": _ERASURE.first(id=intent.id),
        "repeats": repeats,
        "look_alikes": look_alikes,
        "timeline": timeline.of(row, delivery),
        "discrepancies": _discrepancies(row),
        "may_see_amounts": may_see_amounts(intent.channel, Role.of(request.actor, intent.service)),
        "incidents": _INCIDENTS(id=intent.id),
        "next_case": next_case.after(row, request.user),
        **offers.to(request, row),
    }
    if intent.is_unresolved:
        with suppress(ReplayNotCovered):
            context["cover"] = replay_cover.of(intent)
    return context


def _discrepancies(row: guidance.Row) -> Iterable[Discrepancy]:
    if not row.discrepancies:
        return []
    standing = row.intent.discrepancies.filter(is_retracted=False)
    return standing.annotate(first_file=Min("listings__file"))


def _why_void(row: guidance.Row, step: Evidence) -> str:
    intent = row.intent
    if step.is_withdrawn:
        taken_back = step.withdrawal
        when = in_zone(taken_back.withdrawn_at)
        return f"Withdrawn by {taken_back.withdrawn_by}, {when}: {taken_back.reason}"
    if step == row.acceptance:
        return ""
    if step.resemblance == Resemblance.OUT_OF_SIGHT:
        return "The file says nothing about this row."
    if step.id <= intent.disregard_evidence_through:
        return "The row has since been reopened or restored."
    if intent.is_unresolved and step.after_attempt != intent.attempt_count:
        return "It came before the latest attempt."
    return ""


def _without_repeats(steps: Iterable[Evidence]) -> list[tuple[Evidence, int]]:
    """Newest first, with each run of look-ups that found the same shown once, and counted."""
    runs = groupby(
        steps, lambda s: s.id if s.is_a_persons_word else (s.after_attempt, s.finding, s.note)
    )
    return [(run[-1], len(run)) for run in (list(run) for _, run in runs)][::-1]
