"""The views behind a row's own page. Each shows that page again if it is refused."""

from functools import partial
from uuid import UUID

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.http import content_disposition_header

from console.api.problems import status_of
from console.pages.common.confirm import keep_stale_words, posted
from console.pages.common.forms import Form
from console.pages.common.frame import Request, page
from console.pages.common.seen import Moved, Seen, of_a_row
from console.pages.intent.display import offers, overview
from console.pages.intent.forms import AnswerForm, CommentForm, EvidenceForm, SettleForm
from console.queries import visible
from console.templatetags.onceward import in_zone
from ledger.access import roles
from ledger.errors import Refusal
from ledger.models import Event, Intent
from reconciliation import settling
from reconciliation.cases import comments
from reconciliation.decisions import deciding
from reconciliation.evidence import attachments, findings, look_ups
from reconciliation.settling import NextStep
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role

_EXTENSIONS = {"image/png": ".png", "image/jpeg": ".jpg", "application/pdf": ".pdf"}


@page
def show(request: Request, intent_id: UUID) -> HttpResponse:
    """A POST records evidence."""
    if request.htmx:
        return overview.update(request, visible.intent(request.actor, intent_id))
    if request.method != "POST":
        intent = visible.intent(request.actor, intent_id, *overview.JOINED)
        return overview.render_page(request, intent)
    intent = visible.intent(request.actor, intent_id)
    form, status = EvidenceForm(request.POST), 400
    seen = Seen.on(request, intent, offers.latest_attempt)
    if form.is_valid():
        try:
            seen.then(lambda: findings.record(intent, actor=request.actor, **form.cleaned_data))
            messages.success(request, "Evidence recorded. Nothing changes until you decide.")
            return redirect(intent)
        except Refusal as refusal:
            if isinstance(refusal, Moved):
                refusal.message += " Check again, so that your finding speaks for it too."
            status = _refuse(form, refusal)
    return overview.render_page(request, intent, status, form=form, seen=seen)


@page
def settle(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id)
    if request.method != "POST":
        return redirect(intent)
    form, status = SettleForm(posted(request), auto_id="settle_%s"), 400
    seen = Seen.on(
        request, intent, partial(offers.when_settling, Role.of(request.actor, intent.service))
    )
    if form.is_valid():
        try:
            follows = seen.then(
                lambda: settling.settle(intent, actor=request.actor, **form.cleaned_data)
            )
            messages.success(request, _outcome(intent, follows.then))
            return redirect(f"{intent.get_absolute_url()}#next")
        except Refusal as refusal:
            status = _refuse_decision(request, intent, form, refusal)
    return overview.render_page(request, intent, status, settle_form=form, settle_seen=seen)


@page
def answer(request: Request, intent_id: UUID) -> HttpResponse:
    """For a row that waits for approval."""
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id)
    if request.method != "POST":
        return redirect(intent)
    form, status = AnswerForm(posted(request), auto_id="answer_%s"), 400
    seen = Seen.on(request, intent, of_a_row)
    if form.is_valid():
        try:
            made = seen.then(
                lambda: deciding.decide(intent, actor=request.actor, **form.cleaned_data)
            )
            messages.success(request, f"Decision recorded: {made.get_action_display().lower()}.")
            return redirect(f"{intent.get_absolute_url()}#next")
        except Refusal as refusal:
            status = _refuse_decision(request, intent, form, refusal)
    return overview.render_page(request, intent, status, answer_form=form, answer_seen=seen)


def _refuse_decision(request: Request, intent: Intent, form: Form, refusal: Refusal) -> int:
    if isinstance(refusal, Moved):
        keep_stale_words(request, intent, Event.DECISION_REFUSED, form, refusal)
        form.data["version"] = Intent.objects.get(id=intent.id).version  # type: ignore[index]
    return _refuse(form, refusal)


def _outcome(intent: Intent, then: NextStep) -> str:
    case = Standing(intent).case
    return {
        NextStep.MARK_ACCEPTED: "Marked accepted. It is not sent again.",
        NextStep.MARK_FAILED: "Marked failed. Nothing is sent.",
        NextStep.ASK: "Your request is waiting for approval. Nothing is sent until then.",
        NextStep.TO_AN_OWNER: f"The case is now with {(case and case.owner) or 'nobody'}.",
        NextStep.RECORD_ONLY: "Recorded. Nothing is sent until you decide.",
    }.get(
        then,
        "It waits for its caller." if intent.channel.is_callers else "It is queued to go again.",
    )


@page
def check_now(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id)
    if request.method != "POST":
        messages.info(request, "Nothing was checked. Press Check now again.")
    elif look_ups.check_now(intent, actor=request.actor):
        messages.success(request, "The provider's records were checked.")
    else:
        messages.info(request, "The provider cannot be asked just now. This row is next in line.")
    return redirect(intent)


@page
def comment(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id, or_admin=True)
    if request.method != "POST":
        return overview.render_page(request, intent)
    form, status = CommentForm(request.POST, request.FILES, auto_id="comment_%s"), 400
    if form.is_valid():
        text, file = form.cleaned_data["text"], form.cleaned_data["file"]
        try:
            with transaction.atomic():
                if file:
                    data = file.read(attachments.MAX_BYTES + 1)
                    attachments.add(intent, actor=request.actor, name=file.name, data=data)
                if text:
                    comments.add(intent, actor=request.actor, text=text)
        except Refusal as refusal:
            status = _refuse(form, refusal)
        else:
            people = comments.mentioned(intent, text)
            if absent := ", ".join(f"@{name}" for name, person in people.items() if not person):
                messages.warning(request, f"Saved. Not on this service, so not told: {absent}.")
                return redirect(intent)
            return redirect(f"{intent.get_absolute_url()}#timeline")
    return overview.render_page(request, intent, status, comment_form=form)


@page
def attachment(request: Request, intent_id: UUID, attachment_id: int) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    file = attachments.read(intent, attachment_id, actor=request.actor)
    # A PDF can hold script, so it is saved and not shown. The ending follows the bytes.
    name = (file.name.rpartition(".")[0] or file.name) + _EXTENSIONS[file.media_type]
    is_saved = not file.media_type.startswith("image/")
    headers = {
        "Content-Disposition": content_disposition_header(is_saved, name),
        "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'",
        "X-Content-Type-Options": "nosniff",
    }
    return HttpResponse(bytes(file.data), content_type=file.media_type, headers=headers)


def _refuse(form: Form, refusal: Refusal) -> int:
    if not_before := refusal.facts.get("not_before"):
        refusal.message += f" That is at {in_zone(not_before, seconds=True)}."
    form.refuse(refusal)
    return status_of(refusal)
