from typing import Any

import axes.utils
from django import forms
from django.conf import settings
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from console.accounts import invitations, leaving, lending, passwords, two_factor
from console.config import save
from console.config.specs import PersonSpec
from console.models import LentPassword
from console.pages.common import once
from console.pages.common.confirm import posted
from console.pages.common.forms import Form
from console.pages.common.frame import Request, admin_page
from console.pages.manage import editing
from ledger.access import roles
from ledger.errors import Invalid
from ledger.formats import durations


class PersonForm(Form):
    username = forms.CharField(max_length=150)
    email = forms.CharField(required=False, max_length=254, help_text="Alerts go here.")
    password = forms.CharField(
        label="New password",
        required=False,
        strip=False,
        max_length=1000,
        validators=[validate_password],
        help_text="At least 12 characters. Or leave it empty, and give them a link from People.",
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
    )
    admin = forms.BooleanField(
        required=False,
        help_text="Sees every service and manages settings. Decides only where also given a role.",
    )
    auditor = forms.BooleanField(
        required=False,
        help_text="Reads every service's rows and history. Acts only where also given a role.",
    )
    active = forms.BooleanField(
        required=False,
        initial=True,
        help_text=(
            "Unticking it ends their sessions and tokens for good, withdraws their requests, "
            "and gives their cases back to the team."
        ),
    )
    unlock = forms.BooleanField(label="Unlock after failed sign-ins", required=False)
    reset = forms.BooleanField(
        label="Reset two-factor and single sign-on",
        required=False,
        help_text="For a lost phone or a new identity.",
    )


@admin_page
def index(request: Request) -> HttpResponse:
    people = User.objects.order_by("-is_active", "username").prefetch_related(
        "groups", "servicerole_set__permission", "servicerole_set__content_object"
    )
    context = {
        "people": people.prefetch_related("identities"),
        "locked": passwords.locked_usernames(),
        "with_second_factor": two_factor.holders(),
    }
    return render(request, "manage/people.html", context)


@admin_page
def invite(request: Request, person_id: int) -> HttpResponse:
    person = get_object_or_404(User, id=person_id)
    context = {"person": person, "lifetime": durations.in_words(invitations.lifetime(person))}
    if request.method != "POST":
        return render(request, "accounts/invite.html", context)
    path = invitations.make(person, actor=request.actor)
    link = settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)
    response = render(request, "accounts/invite.html", {**context, "link": link})
    response[once.DONE] = reverse("people")
    return response


def _form(person: User | None, data: Any) -> PersonForm:
    form = PersonForm(data)
    if person:
        form.fields["username"].disabled = True
        form.initial = {
            "username": person.username,
            "email": person.email,
            "admin": person.is_superuser,
            "auditor": roles.is_auditor(person),
            "active": person.is_active,
        }
    else:
        del form.fields["unlock"], form.fields["reset"]
    return form


@admin_page
def edit(request: Request, person_id: int | None = None) -> HttpResponse:
    person = None if person_id is None else get_object_or_404(User, id=person_id)
    form = _form(person, posted(request))

    def store(password: str, unlock: bool = False, reset: bool = False, **fields: Any) -> User:
        spec = PersonSpec(**fields)
        if person is None and User.objects.filter(username=spec.username).exists():
            raise Invalid.about("username", "is taken")
        if person == request.user and not (spec.admin and spec.active):
            raise Invalid("You cannot remove your own access. Ask another admin.")
        if person and not spec.active:
            leaving.require_other_owners(person)
        saved = save.person(spec, password=password)
        if person and password and saved != request.user:
            lender = lending.maker(request.actor, saved)
            LentPassword.objects.update_or_create(person=saved, defaults={"made_by": lender})
        if unlock:
            axes.utils.reset(username=saved.username)
        if reset:
            two_factor.remove(saved)
            saved.identities.all().delete()
        if saved == request.user:
            update_session_auth_hash(request, saved)
        return saved

    title = f"Edit {person}" if person else "Add a person"
    return editing.edit(
        request,
        form,
        store,
        title=title,
        back=reverse("people"),
        as_saved=(lambda: _form(User.objects.get(id=person.id), None)) if person else None,
    )
