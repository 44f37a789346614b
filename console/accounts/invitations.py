"""A link with which a person chooses their own password, the first time or after forgetting it."""

import hashlib
import secrets
from datetime import timedelta

import axes.utils
from auditlog.context import set_actor
from django.contrib import messages
from django.contrib.auth import logout
from django.contrib.auth.forms import SetPasswordForm
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache

from console.accounts import lending
from console.models import Invitation, LentPassword
from ledger.actors import Actor
from ledger.errors import Conflict
from ledger.models import ServiceRole

FIRST_LIFETIME = timedelta(days=7)
RESET_LIFETIME = timedelta(hours=24)


def lifetime(person: User) -> timedelta:
    return RESET_LIFETIME if person.has_usable_password() or person.last_login else FIRST_LIFETIME


def roles_of(person: User) -> str:
    """What the link lets them do, in words."""
    held = ServiceRole.objects.filter(user=person).order_by("id")
    named = held.values_list("permission__codename", "content_object__name")
    return ", ".join([*["admin"] * person.is_superuser, *(f"{r} of {s}" for r, s in named)])


@transaction.atomic
def make(person: User, *, actor: Actor) -> str:
    """The link's path, which cannot be read again. The person's earlier link stops working."""
    person = User.objects.select_for_update(no_key=True).get(id=person.id)
    if not person.is_active:
        raise Conflict(f"{person} is deactivated, and could not sign in.")
    made_by, key = lending.maker(actor, person), secrets.token_urlsafe(32)
    Invitation.objects.filter(person=person).delete()
    Invitation.objects.create(
        person=person,
        made_by=made_by,
        digest=_digest(key),
        replaces=person.get_session_auth_hash(),
        expires_at=timezone.now() + lifetime(person),
    )
    # In the query, because a path is logged when its request fails.
    return f"{reverse('invitation')}?key={key}"


@never_cache
@transaction.atomic
def accept(request: HttpRequest) -> HttpResponse:
    """Opening it spends nothing, because mail scanners open links. It signs nobody in."""
    invitation = _lock(request.GET.get("key", ""))
    if invitation is None:
        message = (
            "It has been used, replaced or left too long. If you have chosen a password, sign in "
            "with it. Otherwise ask an admin for a new link."
        )
        context = {"title": "This link no longer works", "message": message}
        return render(request, "error.html", context, status=404)
    person, data = invitation.person, request.POST if request.method == "POST" else None
    form = SetPasswordForm(person, data, label_suffix="")
    form.fields["new_password1"].help_text = "At least 12 characters."
    if not form.is_valid():
        shown = {"form": form, "person": person, "roles": roles_of(person)}
        return render(request, "accounts/invitation.html", shown, status=400 if data else 200)
    with set_actor(person):
        form.save()
        LentPassword.objects.filter(person=person).delete()
        if invitation.made_by != person:
            LentPassword.objects.create(person=person, made_by=invitation.made_by)
        invitation.delete()
        axes.utils.reset(username=person.username)
    if request.user == person:
        logout(request)
    messages.success(request, f"Your password is set. Sign in as {person}.")
    return redirect("sign_in")


def _lock(key: str) -> Invitation | None:
    live = Invitation.objects.filter(digest=_digest(key), expires_at__gt=timezone.now())
    # The person first, as `make` and deactivation do.
    person = User.objects.select_for_update(no_key=True).filter(id__in=live.values("person"))
    if found := person.filter(is_active=True).first():
        return live.filter(replaces=found.get_session_auth_hash()).first()
    return None


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
