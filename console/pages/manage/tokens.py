"""The pages that make, rotate and revoke services' tokens."""

from django import forms
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from console import tokens
from console.accounts import lending, own_tokens
from console.models import Token
from console.pages.common import double_submit
from console.pages.common.confirm import posted
from console.pages.common.forms import Form, MomentField
from console.pages.common.frame import Request, admin_page
from ledger.errors import Refusal
from ledger.models import Channel, Service


class TokenForm(Form):
    holder = forms.ChoiceField(
        label="For", help_text="A service's token can never reconcile, decide or approve."
    )
    name = forms.CharField(max_length=64, help_text="Names the caller in history.")
    expires_at = MomentField(label="Expires", required=False)
    channels = forms.ModelMultipleChoiceField(
        Channel.objects.filter(is_reserved=False, retired=False),
        label="Only these channels",
        required=False,
        to_field_name="name",
        widget=forms.CheckboxSelectMultiple,
        help_text="For a service's token. With none ticked, it has them all.",
    )


@admin_page
def index(request: Request) -> HttpResponse:
    holders: dict[str, Service | User] = {
        f"Service {s}": s for s in Service.objects.filter(retired=False)
    }
    holders |= {f"Person {p}": p for p in User.objects.filter(is_active=True).order_by("username")}
    secret = own_tokens.rotated(request, Token.objects.all())
    form = TokenForm(None if "rotate" in request.POST else posted(request))
    form.fields["holder"].choices = [(label, label) for label in holders]  # type: ignore[attr-defined]
    if form.is_valid():
        fields = dict(form.cleaned_data)
        holder = holders[fields.pop("holder")]
        try:
            secret = tokens.create(holder, made_by=lending.maker(request.actor, holder), **fields)
        except Refusal as refusal:
            form.refuse(refusal)
    context = {
        "form": form,
        "channels": Channel.objects.only("name"),
        "secret": secret,
        "rotated": own_tokens.named_for_rotation(request, Token.objects.all()),
        "tokens": own_tokens.in_order(Token.objects.all()),
    }
    response = render(request, "manage/tokens.html", context, status=400 if form.errors else 200)
    if secret:
        response[double_submit.DONE_HEADER] = reverse("tokens")
    return response


@admin_page
def revoke(request: Request, token_id: int) -> HttpResponse:
    token = get_object_or_404(Token, id=token_id)
    return own_tokens.confirm_revoking(request, token, back=reverse("tokens"))
