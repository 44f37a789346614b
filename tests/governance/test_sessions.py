"""What ends a session, and people's own list of theirs."""

import re
from io import StringIO

import pytest
from django.core.management import call_command
from django.test import Client
from django_otp.oath import totp

from tests.support.accounts import (
    CHOSEN,
    edit,
    link_for,
    offered_key,
    sign_in,
    turn_on_two_factor,
    use,
)
from tests.support.factories import PASSWORD
from tests.support.tabs import Tab, words
from tests.support.team import Person

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) Version/18.0 Safari/604.1"


def phone_of(person, code=""):
    phone = Client(headers={"User-Agent": IPHONE})
    form = {"username": person.holder.username, "password": PASSWORD, "code": code}
    assert phone.post("/accounts/login/", form).status_code == 302
    return phone


def as_a_release_left_it(person):
    """With only Django's own keys in the session."""
    return Person(person.holder).browser


def are_in(*browsers):
    return [browser.get("/accounts/").status_code == 200 for browser in browsers]


@pytest.mark.parametrize(
    "event", ["reset", "sign_out", "command", "typed password", "link", "deactivated and back"]
)
def test_what_an_admin_does_ends_every_session(team, event, monkeypatch):
    person = team.support
    _, codes = turn_on_two_factor(person)
    browsers = [person.browser, phone_of(person, codes[0]), as_a_release_left_it(person)]
    assert are_in(*browsers, team.owner.browser) == [True] * 4
    assert person.token
    if event == "command":
        monkeypatch.setenv("SAME", PASSWORD)
        flags = ["--password-env", "SAME", "--reset-two-factor"]
        call_command("admin", "create", "support1", *flags, stdout=StringIO())
    elif event == "typed password":
        edit(team, person, password=CHOSEN)
    elif event == "link":
        use(link_for(team.admin, person.holder))
    elif event == "deactivated and back":
        edit(team, person, active=None), edit(team, person, active="on")
    else:
        edit(team, person, **{event: "on"})
    assert are_in(*browsers, team.owner.browser) == [False, False, False, True]
    is_only_a_password = event in ("typed password", "link")
    assert person.get("/cases").status_code == (200 if is_only_a_password else 401)


@pytest.mark.parametrize("event", ["enrolling", "new phone", "password", "own reset", "the button"])
def test_what_a_person_does_ends_their_other_sessions(team, event):
    person, code = team.admin, ""
    if event == "new phone":
        code = turn_on_two_factor(person)[1][0]
    copy = Client()
    copy.cookies.load({"sessionid": person.browser.session.session_key})
    others = [phone_of(person, code), as_a_release_left_it(person), copy]
    assert are_in(*others) == [True] * 3
    if event == "enrolling":
        turn_on_two_factor(person)
    elif event == "new phone":
        tab = Tab(person, "/accounts/phone/")
        tab.submit(password=PASSWORD, code=f"{totp(offered_key(tab.page)):06}")
    elif event == "password":
        new = {"old_password": PASSWORD, "new_password1": CHOSEN, "new_password2": CHOSEN}
        person.browser.post("/accounts/password/", new)
    elif event == "own reset":
        edit(team, person, reset="on", password=CHOSEN)
    else:
        Tab(person, "/accounts/sessions/").submit(end="others")
    assert len(person.browser.get("/accounts/sessions/").context["sessions"]) == 1
    assert are_in(person.browser, *others) == [True, False, False, False]


def test_people_see_and_end_their_own_sessions_and_no_others(team):
    phone, earlier = phone_of(team.support), as_a_release_left_it(team.support)
    tab = Tab(team.support, "/accounts/sessions/")
    assert "Safari on iPhone" in words(tab.page)
    assert phone.session.session_key not in tab.page.text
    phones, earliers = re.findall(r'name="end" value="(\w{32})"', tab.page.text)
    Tab(team.owner, "/accounts/sessions/").submit(end=earliers)
    assert [tab.submit(end=phones).status_code for _ in range(2)] == [302, 302]
    assert are_in(team.support.browser, phone, earlier) == [True, False, True]
    assert team.auditor.get("/audit?kind=sign_ins").text.count("sessions_ended") == 1


@pytest.mark.parametrize("path", ["/accounts/", "/accounts/password/"])
def test_guessing_the_password_from_an_open_session_locks_the_account(team, path):
    for _ in range(5):
        team.support.browser.post(path, {"password": "guess", "old_password": "guess"})
    assert sign_in() == 429
