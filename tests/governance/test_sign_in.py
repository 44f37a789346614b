import re
from io import StringIO

import pytest
from auditlog.models import LogEntry
from django.core.management import CommandError, call_command
from django.test import Client
from django_otp.oath import totp
from django_otp.plugins.otp_totp.models import TOTPDevice

from console import tokens
from console.models import Token
from tests.support.database import pass_time
from tests.support.factories import PASSWORD
from tests.support.identity import FakeIdentityProvider, new_key


def sign_in(password=PASSWORD, code="", username="support1"):
    form = {"username": username, "password": password, "code": code}
    return Client().post("/accounts/login/", form).status_code


def test_five_failures_lock_an_account_for_a_while_and_an_admin_can_unlock_it(team):
    for unlock in ("time", "admin"):
        assert [sign_in("wrong") for _ in range(5)] == [200] * 4 + [429]
        assert (sign_in(), sign_in(username="support2")) == (429, 302)
        if unlock == "time":
            pass_time(minutes=16)
        else:
            team.admin.browser.post(
                f"/manage/people/{team.support.holder.id}/", {"active": "on", "unlock": "on"}
            )
        assert sign_in() == 302


def test_a_second_factor_its_recovery_codes_and_a_reset(team, settings):
    settings.REQUIRE_TWO_FACTOR, settings.OTP_TOTP_THROTTLE_FACTOR = True, 0
    settings.OTP_STATIC_THROTTLE_FACTOR = 0
    browser = team.support.browser
    assert browser.get("/", follow=True).request["PATH_INFO"] == "/accounts/"
    key = TOTPDevice.objects.get().bin_key
    assert "not the current code" in browser.post("/accounts/", {"code": "abc"}).text
    codes = browser.post("/accounts/", {"code": f"{totp(key):06}"}).context["recovery_codes"]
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


@pytest.fixture
def single_sign_on(team, settings, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    with FakeIdentityProvider() as server:
        settings.OIDC_ISSUER = server.url
        settings.PUBLIC_URL = "https://onceward.example.com"
        settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = "onceward", "secret"

        def through(subject, onward="/approvals/", browser=None, key=None, **claims):
            own = Client()
            authorize = own.get("/accounts/sso/", {"next": onward})["Location"]
            callback = server.consent(authorize, {"sub": subject, **claims}, key)
            return (browser or own).get(callback.removeprefix(settings.PUBLIC_URL), follow=True)

        yield through


def test_single_sign_on_admits_only_known_people_with_verified_addresses(single_sign_on):
    hers = {"email": "Support1@example.com", "email_verified": True}
    for refused in (
        single_sign_on("a", **{**hers, "email_verified": False}),
        single_sign_on("a", **{**hers, "email": "stranger@example.com"}),
        single_sign_on("a", browser=Client(), **hers),
        single_sign_on("a", key=new_key(), **hers),
        single_sign_on("a", aud="another", **hers),
        single_sign_on("a", iss="https://elsewhere.example", **hers),
        single_sign_on("a", nonce="another", **hers),
        single_sign_on("a", exp=1, **hers),
    ):
        assert refused.request["PATH_INFO"] == "/accounts/login/"
    admitted = single_sign_on("a", **hers)
    assert (admitted.request["PATH_INFO"], admitted.context["user"].username) == (
        "/approvals/",
        "support1",
    )
    [entry] = LogEntry.objects.filter(additional_data__event="signed_in")
    assert (entry.actor.username, entry.additional_data["method"]) == ("support1", "single sign-on")
    assert single_sign_on("b", **hers).request["PATH_INFO"] == "/accounts/login/"
    assert single_sign_on("a", "//elsewhere.example/").redirect_chain == [("/", 302)]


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
