"""A person's own account page, with their second factor and their choice of email."""

import base64
from typing import Any

import segno
from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_POST
from django_otp import user_has_device
from django_otp.plugins.otp_totp.models import TOTPDevice, default_key

from console.accounts import passwords, sessions, time_zones, two_factor
from console.pages.common import double_submit
from console.pages.common.confirm import posted
from console.pages.common.forms import Form
from console.pages.common.frame import Request, page
from ledger.access import roles
from ledger.models import Service
from reconciliation.inbox import mailing

# In the session until a code proves that an app has it, so that looking changes nothing.
_OFFERED_KEY = "offered_app_key"


class PasswordForm(Form):
    """An unattended browser is not enough to take over a second factor."""

    password = forms.CharField(
        label="Your password",
        strip=False,
        max_length=1000,
        widget=forms.PasswordInput(attrs={"autocomplete": "current-password"}),
    )

    def __init__(self, request: Request) -> None:
        super().__init__(posted(request))
        self.request = request

    def clean_password(self) -> None:
        passwords.confirm(self.request, self.cleaned_data["password"])


class PhoneForm(PasswordForm):
    field_order = ["code"]

    code = forms.CharField(label="The code that the app shows", max_length=12)


@page
def account(request: Request) -> HttpResponse:
    person = request.user
    context: dict[str, Any] = {"lender": request.actor.credential.get("made_by")}
    if user_has_device(person):
        context.update(has_second_factor=True, left=two_factor.recovery_codes_left(person))
    elif person.has_usable_password():
        if _enrolled(request, form := PhoneForm(request)):
            return _new_recovery_codes(request, "Two-factor sign-in is on")
        context.update(_offer(request), form=form)
    services = Service.objects.filter(id__in=roles.services_of(person))
    context["time_zones"] = sorted(time_zones.names())
    context["by_email"] = mailing.is_wanted(person)
    context["without_mail"] = [
        service.name for service in services if not mailing.email_routes(service)
    ]
    return render(request, "accounts/account.html", context)


@require_POST
@page
def time_zone(request: Request) -> HttpResponse:
    time_zones.choose(request.user, name := request.POST.get("time_zone", ""))
    messages.success(request, f"Times are now shown in {name}.")
    return redirect("account")


@page
def new_phone(request: Request) -> HttpResponse:
    if not user_has_device(request.user):
        return redirect("account")
    if _enrolled(request, form := PhoneForm(request)):
        done = "The new phone is set up. The old one's codes and your other sessions have ended."
        messages.success(request, done)
        return redirect("account")
    context = {"form": form, **_offer(request)}
    return render(request, "accounts/phone.html", context, status=400 if form.errors else 200)


@page
def recovery_codes(request: Request) -> HttpResponse:
    if not user_has_device(request.user):
        return redirect("account")
    if (form := PasswordForm(request)).is_valid():
        return _new_recovery_codes(request, "Your new recovery codes")
    status = 400 if form.errors else 200
    return render(request, "accounts/recovery.html", {"form": form}, status=status)


def _new_recovery_codes(request: Request, title: str) -> HttpResponse:
    context = {"title": title, "recovery_codes": two_factor.renew_recovery_codes(request.user)}
    response = render(request, "accounts/recovery.html", context)
    response[double_submit.DONE_HEADER] = reverse("account")
    return response


def _offered_app(request: Request) -> TOTPDevice:
    key = request.session.setdefault(_OFFERED_KEY, default_key())
    return TOTPDevice(user=request.user, name="app", key=key)


def _offer(request: Request) -> dict[str, str]:
    app = _offered_app(request)
    picture = segno.make(app.config_url).svg_inline(scale=4, light="#fff", title="QR code")
    return {"qr_code": mark_safe(picture), "secret": base64.b32encode(app.bin_key).decode()}


def _enrolled(request: Request, form: PhoneForm) -> bool:
    if not form.is_valid():
        return False
    if two_factor.enrol(_offered_app(request), form.cleaned_data["code"].replace(" ", "")):
        del request.session[_OFFERED_KEY]
        # None of them has shown a code from this app.
        sessions.end_others(request, request.user)
        return True
    form.add_error("code", "That is not the current code for the key above. Wait for the next one.")
    return False
