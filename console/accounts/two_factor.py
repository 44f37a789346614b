"""A person's own account page, with their second factor and their choice of email."""

import base64
from typing import Any

import segno
from django import forms
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.safestring import mark_safe
from django_otp import user_has_device
from django_otp.plugins.otp_static.models import StaticDevice, StaticToken
from django_otp.plugins.otp_totp.models import TOTPDevice

from console.pages.common.confirm import posted
from console.pages.common.forms import Form
from console.pages.common.frame import Request, page
from ledger.access import roles
from ledger.models import Service
from reconciliation.inbox import mailing

RECOVERY_CODES = 8


class CodeForm(Form):
    code = forms.CharField(label="The code that the app shows", max_length=12)


@page
def account(request: Request) -> HttpResponse:
    context: dict[str, Any] = {"has_second_factor": user_has_device(request.user)}
    if not context["has_second_factor"] and request.user.has_usable_password():
        device, _ = TOTPDevice.objects.get_or_create(user=request.user, confirmed=False, name="app")
        form = CodeForm(posted(request))
        if form.is_valid() and device.verify_token(form.cleaned_data["code"].replace(" ", "")):
            context.update(has_second_factor=True, recovery_codes=_confirm(device))
        else:
            if form.is_valid():
                form.add_error("code", "That is not the current code. Wait for the next one.")
            code = segno.make(device.config_url).svg_inline(scale=4, light="#fff", title="QR code")
            secret = base64.b32encode(device.bin_key).decode()
            context.update(form=form, qr_code=mark_safe(code), secret=secret)
    services = Service.objects.filter(id__in=roles.services_of(request.user))
    context["by_email"] = mailing.is_wanted(request.user)
    context["without_mail"] = [service.name for service in services if not mailing.routes(service)]
    return render(request, "accounts/account.html", context)


def matches(person: User, code: str) -> bool:
    """Each kind of code goes to its own device. A device that is tried in vain locks itself."""
    kind = TOTPDevice if len(code) == 6 and code.isdecimal() else StaticDevice
    with transaction.atomic():
        devices = kind.objects.filter(user=person, confirmed=True).select_for_update()
        is_right = any(device.verify_token(code) for device in devices)
        if is_right:
            StaticDevice.objects.filter(user=person).update(throttling_failure_count=0)
    return is_right


def remove(person: User) -> None:
    for model in (TOTPDevice, StaticDevice):
        model.objects.filter(user=person).delete()


@transaction.atomic
def _confirm(device: Any) -> list[str]:
    device.confirmed = True
    device.save()
    recovery = StaticDevice.objects.create(user=device.user, name="recovery")
    codes = [StaticToken.random_token() for _ in range(RECOVERY_CODES)]
    StaticToken.objects.bulk_create(StaticToken(device=recovery, token=code) for code in codes)
    return codes
