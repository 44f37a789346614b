"""The pages that list, edit and invite people."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from console.accounts import invitations, passwords, two_factor
from console.config import people
from console.config.specs import PersonSpec
from console.pages.common import double_submit
from console.pages.common.confirm import posted
from console.pages.common.forms import Form
from console.pages.common.frame import Request, admin_page
from console.pages.manage import editing
from ledger.access import roles
from ledger.formats import durations
from ledger.models import Service


class PersonForm(Form):
    username = forms.CharField(max_length=150)
    email = forms.CharField(required=False, max_length=254, help_text="Alerts go here.")
    password = forms.CharField(
        label="New password",
        required=False,
        strip=False,
        max_length=1000,
        help_text="At least 12 characters. Or leave it empty, and give them a link from People.",
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
    )
    role = forms.ChoiceField(
        required=False, help_text="They get their share of new cases at once, so invite them now."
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
        help_text="For a lost phone or a new identity. It ends their sessions and tokens.",
    )
    sign_out = forms.BooleanField(
        label="Sign them out everywhere", required=False, help_text="It also revokes their tokens."
    )


@admin_page
def index(request: Request) -> HttpResponse:
    listed = User.objects.order_by("-is_active", "username").prefetch_related(
        "groups", "servicerole_set__permission", "servicerole_set__content_object"
    )
    context = {
        "people": listed.prefetch_related("identities"),
        "locked": passwords.locked_usernames(),
        "with_second_factor": two_factor.holders(),
    }
    return render(request, "manage/people.html", context)


@admin_page
def invite(request: Request, person_id: int) -> HttpResponse:
    person = get_object_or_404(User, id=person_id)
    context = {
        "person": person,
        "roles": invitations.roles_of(person),
        "lifetime": durations.in_words(invitations.lifetime(person)),
    }
    if request.method != "POST":
        return render(request, "accounts/invite.html", context)
    path = invitations.make(person, actor=request.actor)
    link = settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)
    response = render(request, "accounts/invite.html", {**context, "link": link})
    response[double_submit.DONE_HEADER] = reverse("people")
    return response


def _form(person: User | None, data: Any) -> PersonForm:
    form = PersonForm(data)
    if person:
        form.fields["username"].disabled = True
        del form.fields["role"]
        form.initial = {
            "username": person.username,
            "email": person.email,
            "admin": person.is_superuser,
            "auditor": roles.is_auditor(person),
            "active": person.is_active,
        }
    else:
        del form.fields["unlock"], form.fields["reset"], form.fields["sign_out"]
        form.fields["role"].choices = [("", "None yet")] + [  # type: ignore[attr-defined]
            (f"{role} {service}", f"{role.capitalize()} of {service}")
            for service in Service.objects.filter(retired=False)
            for role in (roles.SUPPORT, roles.OWNER)
        ]
    return form


def _in_words(person: User) -> str:
    own = person.servicerole_set.select_related("permission", "content_object")
    held = ", ".join(f"{role.permission.codename} of {role.content_object}" for role in own)
    factor = "on" if person.id in two_factor.holders() else "off"
    return f"Roles: {held or 'none'}. Change them on each service's page. Two-factor is {factor}."


@admin_page
def edit(request: Request, person_id: int | None = None) -> HttpResponse:
    person = None if person_id is None else get_object_or_404(User, id=person_id)
    form = _form(person, posted(request))

    def store(
        password: str,
        role: str = "",
        unlock: bool = False,
        reset: bool = False,
        sign_out: bool = False,
        **fields: Any,
    ) -> User:
        spec = PersonSpec(**fields)
        if person is None:
            return people.add(spec, password=password, role=role)
        asked = people.Credentials(
            password, unlock, reset_two_factor=reset, unlink_single_sign_on=reset, sign_out=sign_out
        )
        saved = people.edit(
            spec, asked, actor=request.actor, own_session=request.session.session_key
        )
        if reset or sign_out:
            words = f"{saved}'s sessions and tokens have ended."
            words += " Their two-factor and single sign-on are reset." if reset else ""
            transaction.on_commit(lambda: messages.info(request, words))
        return saved

    title = f"Edit {person}" if person else "Add a person"
    response = editing.edit(
        request,
        form,
        store,
        title=title,
        back=reverse("people"),
        lead=_in_words(person) if person else "",
        as_saved=(lambda: _form(User.objects.get(id=person.id), None)) if person else None,
    )
    if person == request.user and response.status_code == 302:
        # Or a new password would end this session too.
        request.user.refresh_from_db()
        update_session_auth_hash(request, request.user)
    return response
