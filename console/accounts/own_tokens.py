"""A person's own API tokens."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import F, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone

from console import tokens
from console.accounts import lending
from console.models import Token
from console.pages.common import double_submit
from console.pages.common.confirm import posted
from console.pages.common.forms import Form
from console.pages.common.frame import Request, page
from ledger.errors import Refusal


class OwnTokenForm(Form):
    name = forms.CharField(max_length=64, help_text="History shows it beside your own name.")
    days = forms.TypedChoiceField(
        label="Expires in",
        choices=[(days, f"{days} days") for days in (7, 30, 90, 365)],
        coerce=int,
        initial=30,
    )


@page
def index(request: Request) -> HttpResponse:
    own = request.user.tokens.all()
    secret = rotated(request, own)
    form = OwnTokenForm(None if "rotate" in request.POST else posted(request))
    if form.is_valid():
        try:
            secret = tokens.create(
                request.user,
                name=form.cleaned_data["name"],
                expires_at=timezone.now() + timedelta(days=form.cleaned_data["days"]),
                made_by=lending.maker(request.actor, request.user),
            )
        except Refusal as refusal:
            form.refuse(refusal)
    context: dict[str, Any] = {"form": form, "secret": secret, "tokens": in_order(own)}
    context["rotated"] = named_for_rotation(request, own)
    response = render(request, "accounts/tokens.html", context, status=400 if form.errors else 200)
    if secret:
        response[double_submit.DONE_HEADER] = reverse("own_tokens")
    return response


@page
def revoke(request: Request, token_id: int) -> HttpResponse:
    token = get_object_or_404(request.user.tokens, id=token_id)
    return confirm_revoking(request, token, back=reverse("own_tokens"))


def in_order(listed: QuerySet[Token]) -> QuerySet[Token]:
    listed = listed.select_related("service", "person", "made_by")
    return listed.order_by(F("revoked_at").desc(nulls_first=True), "-id")


def rotated(request: Request, among: QuerySet[Token]) -> str:
    """The successor of the token whose Rotate button was pressed, if one was."""
    token = named_for_rotation(request, among)
    return tokens.rotate(token, made_by=lending.maker(request.actor, token.person)) if token else ""


def named_for_rotation(request: Request, among: QuerySet[Token]) -> Token | None:
    token_id = request.POST.get("rotate", "")
    return get_object_or_404(among, id=token_id[:18]) if token_id.isdecimal() else None


def confirm_revoking(request: Request, token: Token, *, back: str) -> HttpResponse:
    if request.method != "POST":
        return render(request, "manage/revoke.html", {"token": token, "back": back})
    tokens.revoke(token)
    messages.success(request, f"Revoked {token}.")
    return redirect(back)
