import re
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django_otp.oath import totp
from django_otp.plugins.otp_totp.models import TOTPDevice

from console import tokens
from console.models import Token
from tests.support.accounts import offered_key, sign_in, turn_on_two_factor
from tests.support.database import pass_time
from tests.support.factories import PASSWORD
from tests.support.tabs import Tab, words


def row_in_people(team, username):
    rows = team.admin.browser.get("/manage/people/").text.split("<tr>")
    return next(row for row in rows if f">{username}</a>" in row)


def test_five_failures_lock_an_account_for_a_while_and_an_admin_can_unlock_it(team):
    for unlock in ("time", "admin"):
        assert [sign_in("wrong") for _ in range(5)] == [200] * 4 + [429]
        assert (sign_in(), sign_in(username="support2")) == (429, 302)
        assert ["Locked" in row_in_people(team, n) for n in ("support1", "owner1")] == [True, False]
        if unlock == "time":
            pass_time(minutes=16)
        else:
            team.admin.browser.post(
                f"/manage/people/{team.support.holder.id}/", {"active": "on", "unlock": "on"}
            )
        assert "Locked" not in row_in_people(team, "support1")
        assert sign_in() == 302


def test_a_second_factor_its_recovery_codes_and_a_reset(team, settings):
    settings.REQUIRE_TWO_FACTOR, settings.OTP_TOTP_THROTTLE_FACTOR = True, 0
    browser = team.support.browser
    assert browser.get("/", follow=True).request["PATH_INFO"] == "/accounts/"
    key = offered_key(browser.get("/accounts/"))
    assert (
        "not the current code"
        in browser.post("/accounts/", {"password": PASSWORD, "code": "abc"}).text
    )
    assert not TOTPDevice.objects.exists()
    assert "second_factor" not in team.auditor.get("/audit").text
    for unproven in ({}, {"password": "wrong"}):
        browser.post("/accounts/", {"code": f"{totp(key):06}", **unproven})
        assert not TOTPDevice.objects.exists()
    codes = browser.post("/accounts/", {"password": PASSWORD, "code": f"{totp(key):06}"}).context[
        "recovery_codes"
    ]
    assert browser.get("/").status_code == 200
    next_code = f"{totp(key, drift=1):06}"
    tries = [
        sign_in(),
        sign_in("wrong", next_code),
        sign_in(code=next_code),
        sign_in(code=next_code),
    ]
    assert tries == [200, 200, 302, 200]
    assert [sign_in(code=codes[0]) for _ in range(2)] == [302, 200]
    settings.REQUIRE_TWO_FACTOR = False
    team.admin.browser.post(
        f"/manage/people/{team.support.holder.id}/", {"active": "on", "reset": "on"}
    )
    assert sign_in() == 302
    assert "second_factor_removed" in team.auditor.get("/audit?actor=admin1").text


@pytest.mark.parametrize("wrong", ["12345x", "000000", "mistyped"])
def test_a_recovery_code_works_straight_after_wrong_codes(team, settings, wrong):
    settings.OTP_TOTP_THROTTLE_FACTOR = settings.OTP_STATIC_THROTTLE_FACTOR = 3600
    _, codes = turn_on_two_factor(team.support)
    assert [sign_in(code=code) for code in (wrong, wrong, wrong, codes[0])] == [200, 200, 200, 302]
    assert "7 recovery codes left" in words(team.support.browser.get("/accounts/"))


def test_guessing_recovery_codes_locks_the_account(team):
    _, codes = turn_on_two_factor(team.support)
    assert [sign_in(code=code) for code in [*["mistyped"] * 5, codes[0]]] == [200] * 4 + [429] * 2


def test_a_new_phone_and_new_recovery_codes_take_the_password(team, settings):
    settings.OTP_TOTP_THROTTLE_FACTOR = 0
    old_key, old_codes = turn_on_two_factor(team.support)
    assert ["Two-factor" in row_in_people(team, n) for n in ("support1", "owner1")] == [True, False]
    tab = Tab(team.support, "/accounts/phone/")
    key = offered_key(tab.page)
    assert tab.submit(password="wrong", code=f"{totp(key):06}").status_code == 400
    assert tab.submit(password=PASSWORD, code=f"{totp(old_key):06}").status_code == 400
    assert TOTPDevice.objects.get().bin_key == old_key
    assert tab.submit(password=PASSWORD, code=f"{totp(key):06}").status_code == 302
    assert [sign_in(code=f"{totp(k, drift=1):06}") for k in (old_key, key)] == [200, 302]
    assert sign_in(code=old_codes[0]) == 302

    tab = Tab(team.support, "/accounts/recovery/")
    assert tab.submit(password="wrong").status_code == 400
    codes = tab.submit(password=PASSWORD).context["recovery_codes"]
    assert tab.submit(password=PASSWORD).status_code == 302
    assert [sign_in(code=code) for code in (old_codes[1], codes[0])] == [200, 302]


def test_admin_create_unlocks_and_clears_a_second_factor_only_when_asked(team, monkeypatch):
    def create(*flags):
        arguments = ["create", "admin1", "--password-env", "NEW", *flags]
        call_command("admin", *arguments, stdout=(printed := StringIO()))
        return printed.getvalue()

    monkeypatch.setenv("NEW", new := "a password that is new")
    turn_on_two_factor(team.admin)
    assert [sign_in(username="admin1") for _ in range(5)][-1] == 429
    assert "--reset-two-factor" in create()
    assert sign_in(new, username="admin1") == 200
    assert create("--reset-two-factor") == "admin1 is an admin.\n"
    assert sign_in(new, username="admin1") == 302


def test_tokens_expire_rotate_and_are_revoked(team):
    def token(*arguments):
        call_command("token", *map(str, arguments), stdout=(printed := StringIO()))
        return printed.getvalue().strip()

    old = token("create", "--service", "quotes", "--name", "site", "--expires-in", "30d")
    new = token("rotate", re.match(r"\d+", token("list"))[0], "--grace", "1h")
    assert tokens.actor_for(old).name == tokens.actor_for(new).name == "token:quotes/site"
    with pytest.raises(CommandError, match="has a successor"):
        token("rotate", Token.objects.earliest("id").id)
    pass_time(hours=2)
    assert (tokens.actor_for(old), bool(tokens.actor_for(new))) == (None, True)
    newest = team.admin.browser.post(
        "/manage/tokens/", {"rotate": Token.objects.latest("id").id}
    ).context["secret"]
    token("revoke", Token.objects.latest("id").id)
    pass_time(days=2)
    assert tokens.actor_for(new) is tokens.actor_for(newest) is None


def test_check_deploy_is_clean_behind_tls(installation):
    installation.env["ONCEWARD_URL"] = "https://onceward.example.com"
    assert "no issues" in installation.run("check", "--deploy", "--fail-level", "WARNING").stdout
