"""Channels as their teams see them: guarantee, policy, and whether they are sending."""

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from console.config import policy, staffing
from console.pages.common import snippets
from console.pages.common.confirm import Confirmation, ReasonForm, confirm, posted
from console.pages.common.frame import Request, page
from console.pages.common.seen import Facts, Seen
from console.queries import visible
from ledger import db, limits
from ledger.access import roles
from ledger.actors import Actor
from ledger.formats import urls
from ledger.intake.deduplication import repeats
from ledger.models import Attempt, Channel, Event, Flow, History, Intent, LookAlikes
from ledger.providers.kit.environment import NotConfigured
from ledger.sending import channel_checks, throttle
from ledger.states import State
from reconciliation.comparisons import daily
from reconciliation.models import Import
from reconciliation.standing import steps


@page
def index(request: Request) -> HttpResponse:
    channels = visible.channels(request.actor).select_related("service", "flow")
    return render(request, "channels/list.html", {"channels": channels})


@page
def show(request: Request, name: str) -> HttpResponse:
    channel = visible.channel(request.actor, name)
    try:
        address = urls.host_only(channel.adapter.address())
    except NotConfigured as error:
        address = str(error)
    rows = Intent.objects.filter(channel=channel)
    pauses = History.objects.filter(
        channel=channel, intent=None, event__in=[Event.PAUSED, Event.RESUMED]
    )
    found = []
    if request.method == "POST":
        roles.require_member(request.actor, channel.service_id, or_admin=True)
        db.release()
        found = channel_checks.run_on_a_worker(channel)
    role = steps.Role.of(request.actor, channel.service)
    is_member = role.is_member
    context = {
        "checks": found,
        "snippets": {} if channel.is_reserved else snippets.of(request, channel),
        "is_member": is_member,
        "may_steer": is_member or request.user.is_superuser,
        "events_url": (settings.PUBLIC_URL or request.build_absolute_uri("/")[:-1])
        + reverse("events", args=[channel.name]),
        "channel": channel,
        "address": address,
        "may_set_look_alikes": policy.may_set(request.actor, channel),
        "repeat_within": channel.repeat_within or repeats.REPEAT_WITHIN,
        "uses": limits.uses(channel) if channel.has_limits else [],
        "a_day": limits.A_DAY,
        "shows_amounts": channel.amount_pointer and steps.may_see_amounts(channel, role),
        "agreement": daily.agreement(channel),
        "open_calls": Attempt.objects.filter(channel=channel, ended_at=None).count(),
        "queued": rows.filter(state=State.QUEUED).count(),
        "unknown": rows.filter(state=State.UNKNOWN).count(),
        "imports": Import.objects.filter(channel=channel)
        .exclude(applied_at=None)
        .defer("content")
        .order_by("-id")[:10],
        "history": pauses.order_by("-id")[:10],
    }
    return render(request, "channels/page.html", context)


@page
def pause(request: Request, name: str) -> HttpResponse:
    channel = visible.channel(request.actor, name)
    roles.require_member(request.actor, channel.service_id, or_admin=True)

    def act(reason: str) -> str:
        throttle.pause(channel, actor=request.actor, reason=reason)
        return f"{channel} is paused."

    consequence = (
        "Calls that are open will finish. Nothing else is sent until someone resumes. "
        "Intake goes on, and new rows wait safely in queued."
    )
    shown = Confirmation(
        f"Pause {channel}",
        consequence,
        "Stop sending",
        channel.get_absolute_url(),
        seen=_seen(request, channel),
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)


@page
def resume(request: Request, name: str) -> HttpResponse:
    channel = visible.channel(request.actor, name)
    roles.require_member(request.actor, channel.service_id, or_admin=True)

    def act(reason: str) -> str:
        throttle.resume(channel, actor=request.actor, reason=reason)
        return f"{channel} is sending again."

    consequence = "Queued rows go out, slowly at first. Unknown rows stay as they are."
    if channel.flow.may_hold_repeats:
        queued = Intent.objects.filter(channel=channel, state=State.QUEUED).count()
        consequence = (
            f"Queued rows: {queued:,}. Any of them may repeat an action that was sent after the "
            "backup, and would be sent again. First find them in the provider's log, and cancel "
            f"those that it took. {consequence}"
        )
    shown = Confirmation(
        f"Resume {channel}",
        consequence,
        "Start sending",
        channel.get_absolute_url(),
        seen=_seen(request, channel),
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)


class LookAlikesForm(ReasonForm):
    field_order = ["look_alikes"]

    look_alikes = forms.ChoiceField(
        label="When the same content comes again, and nothing says whether it is a retry",
        choices=[
            (LookAlikes.ASK, "Ask a person. Nothing is duplicated or dropped on a guess"),
            (
                LookAlikes.REPEAT,
                "Answer it as a repeat. A second action that was meant is not sent",
            ),
            (LookAlikes.SEND, "Send it. A retry under a new key is a duplicate"),
        ],
        widget=forms.RadioSelect,
    )


@page
def look_alikes(request: Request, name: str) -> HttpResponse:
    channel = visible.channel(request.actor, name)
    policy.require_owner(request.actor, channel)

    def act(look_alikes: str, reason: str) -> str:
        policy.set_look_alikes(channel, LookAlikes(look_alikes), actor=request.actor, reason=reason)
        return f"Saved {channel}."

    def setting() -> Facts:
        return {"The setting": Channel.objects.get(id=channel.id).look_alikes}

    shown = Confirmation(
        f"Look-alikes on {channel}",
        "This applies to new requests. Rows that already wait still need an answer.",
        "Save",
        channel.get_absolute_url(),
        seen=Seen(request, setting, staffing.lock),
    )
    form = LookAlikesForm(posted(request), initial={"look_alikes": channel.look_alikes})
    return confirm(request, shown, form, act)


def _seen(request: Request, channel: Channel) -> Seen:
    """Only a person's pause counts: one that the channel made itself must not hold up theirs."""

    def pause() -> Facts:
        flow = Flow.objects.get(channel=channel)
        is_a_persons = flow.paused_at and Actor.parse(flow.paused_by).is_a_person
        return {"The pause": f"{flow.paused_by}'s ({flow.pause_reason})" if is_a_persons else ""}

    return Seen(request, pause, lambda: throttle.lock(channel.id))
