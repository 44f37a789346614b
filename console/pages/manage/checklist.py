"""From the first admin to a first send. Each step's tick is read from the ledger."""

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone

from console import tokens
from console.models import Token
from console.pages.common import double_submit, snippets
from console.pages.common.frame import Request, admin_page
from ledger.actors import ALERTS
from ledger.models import Channel, Intent, Service
from ledger.states import State
from reconciliation.notifications import routes


@admin_page
def show(request: Request) -> HttpResponse:
    channels = Channel.objects.filter(is_reserved=False, retired=False, service__retired=False)
    wanted = (request.POST or request.GET).get("channel", "")
    offered = list(channels.select_related("service").order_by("id"))
    # A form from before its channel went must not make a token for another.
    channel = next((c for c in offered if c.name == wanted or not wanted), None)
    service = channel.service if channel else Service.objects.filter(retired=False).first()
    secret = ""
    if request.method == "POST" and channel and wanted:
        is_taken = Token.objects.filter(service=channel.service, name="application").exists()
        name = "" if is_taken else "application"
        secret = tokens.create(channel.service, name=name, made_by=request.user, channels=[channel])
    live = Token.objects.filter(service=service, revoked_at=None).filter(
        Q(expires_at=None) | Q(expires_at__gt=timezone.now()),
        Q(channel_ids=None) | Q(channel_ids__contains=[channel.id if channel else 0]),
    )
    rows = Intent.objects.filter(channel=channel.id if channel else 0).exclude(caller=ALERTS.name)
    context = {
        "service": service,
        "channel": channel,
        "others": [other for other in offered if other != channel],
        "has_token": channel is not None and live.exists(),
        "secret": secret,
        "snippet": channel and next(iter(snippets.of(request, channel, secret).values())),
        "has_sent": rows.filter(state=State.ACCEPTED).exists(),
        "row": rows.first(),
        "has_alerts": bool(service and _has_a_live_route(service)),
    }
    response = render(request, "manage/checklist.html", context)
    if secret:
        response[double_submit.DONE_HEADER] = f"{reverse('checklist')}?channel={channel}"
    return response


def _has_a_live_route(service: Service) -> bool:
    names = [route["channel"] for route in routes.of(service.id)]
    return Channel.objects.filter(name__in=names, retired=False, service__retired=False).exists()
