"""The decorators that every view goes through, and the context of the base template."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from auditlog.context import set_actor
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.db.models import Count, Min, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.cache import add_never_cache_headers, patch_vary_headers
from django.utils.functional import SimpleLazyObject
from django_htmx.middleware import HtmxDetails
from django_otp import user_has_device

from console.accounts import leaving, time_zones
from console.models import Verification
from console.pages.common import double_submit, errors
from ledger import db
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Refusal
from ledger.models import Flow, Intent
from ledger.sending import stalls
from ledger.workers import heartbeats
from reconciliation.decisions import approvals
from reconciliation.standing import reviewers


class Request(HttpRequest):
    user: User
    actor: Actor
    htmx: HtmxDetails


View = Callable[..., HttpResponseBase]

# Every page needs these. The ORM takes longer to build such queries than PostgreSQL to run them.
_COUNTS = """
    SELECT (SELECT count(*) FROM reconciliation_incident
            WHERE service_id = ANY(%(services)s::bigint[]) AND resolved_at IS NULL) AS incidents,
           (SELECT count(*) FROM reconciliation_inboxentry WHERE person_id = %(person)s
               AND service_id = ANY(%(services)s::bigint[]) AND read_at IS NULL) AS unread,
           (SELECT count(*) FROM ledger_flow JOIN ledger_channel c ON c.id = channel_id
            WHERE service_id = ANY(%(services)s::bigint[]) AND paused_at IS NOT NULL) AS paused,
           EXISTS (SELECT FROM reconciliation_decision WHERE status = 'awaiting_approval')
           OR EXISTS (SELECT FROM reconciliation_plan WHERE status = 'awaiting_approval')
           OR (SELECT opened_at FROM reconciliation_case WHERE kind = 'approval'
               AND closed_at IS NULL ORDER BY opened_at LIMIT 1) IS NOT NULL AS has_requests,
           EXISTS (SELECT FROM ledger_stall) AS has_stalls
"""


def page(view: View) -> View:
    """For anyone who is signed in. A refusal that the view does not handle becomes a page."""

    @wraps(view)
    def guarded(request: Request, **arguments: Any) -> HttpResponseBase:
        try:
            if not request.user.is_authenticated:
                # A background update must not take away a page with someone's note on it.
                if request.htmx:
                    return HttpResponse(status=401)
                return redirect_to_login(_return_address(request))
            if _lacks_second_factor(request):
                messages.warning(request, "Turn on two-factor sign-in before you go on.")
                return redirect("account")
            request.actor = Actor.of(request.user, made_by=request.session.get("password_made_by"))
            if request.META.get("onceward.too_large"):
                messages.error(request, "That file is too large. Nothing was saved.")
            zone = time_zones.of(request.user, request.COOKIES.get("zone", ""))
            with set_actor(request.user), timezone.override(zone):
                response = double_submit.guard(request, lambda: _answer(view, request, arguments))
        except Refusal as refusal:
            response = errors.refused(request, refusal)
        except db.UNAVAILABLE:
            response = errors.database_unavailable()
        add_never_cache_headers(response)
        patch_vary_headers(response, ["HX-Request"])
        return response

    return guarded


def _return_address(request: Request) -> str:
    """After signing in, a form's sender needs the page that had the form, and their draft."""
    came_from = urlsplit(request.headers.get("Referer", ""))
    if request.method == "POST" and came_from.netloc == request.get_host():
        return came_from._replace(scheme="", netloc="").geturl()
    return request.get_full_path()


def _answer(view: View, request: Request, arguments: dict[str, Any]) -> HttpResponseBase:
    try:
        with roles.cached() if request.method == "GET" else nullcontext():
            return view(request, **arguments)
    except Refusal as refusal:
        return errors.refused(request, refusal)
    except Http404 as missing:
        return errors.not_found(request, missing)


def _lacks_second_factor(request: Request) -> bool:
    return _owes_second_factor(request, request.user) and request.path != reverse("account")


def _owes_second_factor(request: HttpRequest, person: User) -> bool:
    is_asked = settings.REQUIRE_TWO_FACTOR and not request.session.get("by_sso")
    return bool(is_asked) and not user_has_device(person)


def admin_page(view: View) -> View:
    @wraps(view)
    def guarded(request: Request, **arguments: Any) -> HttpResponseBase:
        roles.require_admin(request.actor)
        return view(request, **arguments)

    return page(guarded)


def context(request: HttpRequest) -> dict[str, Any]:
    return {"demo": settings.DEMO, "frame": SimpleLazyObject(lambda: _frame(request))}


def _frame(request: HttpRequest) -> dict[str, Any]:
    if not isinstance(request.user, User):
        return {}
    person = request.user
    services = roles.visible_services(Actor.of(person))
    [counts] = db.query(_COUNTS, person=person.id, services=db.array(services))
    return {
        "section": request.path.split("/")[1] or "queue",
        "awaiting": _answerable(person, services) if counts["has_requests"] else 0,
        "incidents": counts["incidents"],
        "unread": counts["unread"],
        # Until they have one, every other address answers with the account page.
        "is_live": lambda: not _owes_second_factor(request, person),
        "paused": _paused(request, services) if counts["paused"] else [],
        "paused_channels": counts["paused"],
        # Templates call these only where they are shown.
        "is_auditor": lambda: roles.sees_everything(person),
        "ownerless": leaving.ownerless if person.is_superuser else [],
        "verification": lambda: Verification.objects.order_by("id").last(),
        "stalls": stalls.current().filter(channel__service__in=services)
        if counts["has_stalls"]
        else [],
        "pulse": heartbeats.read(),
    }


def _answerable(person: User, services: list[int]) -> int:
    """Requests that are alike in who may answer them are judged once."""
    actor, owned = Actor.of(person), roles.services_of(person, roles.OWNER)
    asked = approvals.awaiting().filter(intent__service__in=services)
    alike = asked.values("intent__service", "decided_by", "credential").annotate(
        rows=Count("id"), first=Min("id")
    )
    sizes = {group["first"]: group["rows"] for group in alike.order_by()}
    requests: list[tuple[reviewers.Request, int]] = [
        (plan, 1) for plan in approvals.awaiting_plans().filter(service__in=services)
    ]
    if sizes:
        requests += [(r, sizes[r.id]) for r in asked.filter(id__in=sizes).select_related("intent")]
    count = sum(n for each, n in requests if not reviewers.why_not(each, actor))
    if owned:
        limited = approvals.past_a_limit().filter(service__in=owned)
        count += limited.exclude(intent__caller=actor.name).count()
    return count


def _paused(request: HttpRequest, services: list[int]) -> QuerySet[Flow]:
    paused = Flow.objects.filter(channel__service__in=services, paused_at__isnull=False)
    return paused.filter(_on_this_page(request)).select_related("channel")


def _on_this_page(request: HttpRequest) -> Q:
    """The channels that a page is about. Another channel's trouble is only counted in the menu."""
    match = request.resolver_match
    named = match.kwargs if match else {}
    if "intent_id" in named:
        return Q(channel__in=Intent.objects.filter(id=named["intent_id"]).values("channel"))
    if "incident_id" in named:
        return Q(channel__incident=named["incident_id"])
    if name := named.get("name") or request.GET.get("channel"):
        return Q(channel__name=name.replace("\x00", ""))
    is_overview = match and match.url_name in ("queue", "dashboard", "channels", "plan")
    return Q() if is_overview else Q(pk__in=[])
