"""Signing in, setting a password and editing a person, through the console's forms."""

from base64 import b32decode

from django.test import Client
from django_otp.oath import totp

from tests.support.factories import PASSWORD
from tests.support.tabs import Tab


def sign_in(password=PASSWORD, code="", username="support1"):
    form = {"username": username, "password": password, "code": code}
    return Client().post("/accounts/login/", form).status_code


def offered_key(page):
    return b32decode(page.context["secret"])


def turn_on_two_factor(person):
    tab = Tab(person, "/accounts/", "Turn it on")
    key = offered_key(tab.page)
    return key, tab.submit(password=PASSWORD, code=f"{totp(key):06}").context["recovery_codes"]


CHOSEN = "chosen through a link"


def edit(team, person, **typed):
    return Tab(team.admin, f"/manage/people/{person.holder.id}/").submit(**typed)


def link_for(admin, holder):
    return Tab(admin, f"/manage/people/{holder.id}/link/").submit().context["link"]


def use(link, password=CHOSEN):
    return Client().post(link, {"new_password1": password, "new_password2": password}).status_code
