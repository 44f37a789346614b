import json

import pytest
from auditlog.models import LogEntry
from django.contrib.auth.models import User
from django.test import Client

from console.accounts import single_sign_on, sso_options, sso_people
from console.accounts.sso_claims import Claims
from console.runtime.errors import StartupError
from ledger.access import roles
from ledger.errors import Forbidden
from tests.support.identity import FakeIdentityProvider, new_key, real_provider, sign_in_there
from tests.support.server import Reply, Server
from tests.support.tabs import Tab, words

HERE = "https://onceward.example.com"
ADDRESS = {"email": "Support1@example.com"}
VERIFIED = {**ADDRESS, "email_verified": True}
ROLES = {"helpdesk": ["quotes:support"], "leads": ["quotes:owner", "admin", "gone:owner"]}


def who(page):
    return page.context["user"].username or None


@pytest.fixture
def configure(team, settings, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    settings.PUBLIC_URL = HERE
    settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = "onceward", "secret"
    single_sign_on._register.cache_clear()

    def variables(**given):
        for name, value in given.items():
            monkeypatch.setenv(f"ONCEWARD_OIDC_{name}", value)
        settings.OIDC = sso_options.read()

    return variables


@pytest.fixture
def fake(configure, settings):
    with FakeIdentityProvider() as server:
        settings.OIDC_ISSUER = server.url
        yield server


@pytest.fixture
def through_fake(fake):
    def through(subject, onward="/approvals/", browser=None, key=None, **claims):
        own = Client()
        authorize = own.get("/accounts/sso/", {"next": onward})["Location"]
        callback = fake.consent(authorize, {"sub": subject, **claims}, key)
        return (browser or own).get(callback.removeprefix(HERE), follow=True)

    return through


@pytest.fixture(scope="module")
def issuer():
    with real_provider(HERE + single_sign_on.CALLBACK) as address:
        yield address


@pytest.fixture
def through_real(configure, settings, issuer):
    settings.OIDC_ISSUER = issuer

    def through(subject, id_token, userinfo=None):
        browser = Client()
        authorize = browser.get("/accounts/sso/")["Location"]
        callback = sign_in_there(authorize, sub=subject, id_token=id_token, userinfo=userinfo)
        return browser.get(callback.removeprefix(HERE), follow=True)

    return through


def test_single_sign_on_admits_only_known_people_with_verified_addresses(through_fake):
    for refused in (
        through_fake("a", **{**VERIFIED, "email_verified": False}),
        through_fake("a", **{**VERIFIED, "email": "stranger@example.com"}),
        through_fake("a", browser=Client(), **VERIFIED),
        through_fake("a", key=new_key(), **VERIFIED),
        through_fake("a", aud="another", **VERIFIED),
        through_fake("a", iss="https://elsewhere.example", **VERIFIED),
        through_fake("a", nonce="another", **VERIFIED),
        through_fake("a", exp=1, **VERIFIED),
    ):
        assert refused.request["PATH_INFO"] == "/accounts/login/"
    admitted = through_fake("a", **VERIFIED)
    assert (admitted.request["PATH_INFO"], who(admitted)) == ("/approvals/", "support1")
    [entry] = LogEntry.objects.filter(additional_data__event="signed_in")
    assert (entry.actor.username, entry.additional_data["method"]) == ("support1", "single sign-on")
    assert who(through_fake("b", **VERIFIED)) is None
    assert through_fake("a", "//elsewhere.example/").redirect_chain == [("/", 302)]


@pytest.mark.slow
def test_like_okta_which_verifies_only_in_userinfo(through_real):
    assert who(through_real("a", ADDRESS, {**ADDRESS, "email_verified": False})) is None
    assert who(through_real("a", ADDRESS, {"email_verified": True})) is None
    assert who(through_real("a", ADDRESS, {**VERIFIED, "email": "other@example.com"})) is None
    assert who(through_real("a", {**ADDRESS, "email_verified": False}, VERIFIED)) is None
    assert who(through_real("a", ADDRESS, VERIFIED)) == "support1"


@pytest.mark.slow
def test_like_entra_id_which_never_says_email_verified(through_real, configure):
    assert "did not say that your email" in words(through_real("a", ADDRESS, ADDRESS))
    assert who(through_real("a", {**ADDRESS, "xms_edov": True}, ADDRESS)) == "support1"
    owner = {"email": "owner1@example.com"}
    configure(TRUSTED_DOMAINS="ample.com")
    assert who(through_real("b", owner, owner)) is None
    configure(TRUSTED_DOMAINS="example.org, Example.com")
    assert who(through_real("b", {**owner, "xms_edov": False}, owner)) is None
    assert who(through_real("b", {**owner, "idp": "https://guest.example"}, owner)) is None
    assert who(through_real("b", owner, owner)) == "owner1"


@pytest.mark.slow
def test_groups_create_people_and_set_their_roles_at_every_sign_in(team, through_real, configure):
    new = {"email": "New@example.com", "email_verified": True}
    configure(SCOPES="groups", ROLES=json.dumps(ROLES))
    assert who(through_real("n", {**new, "groups": ["leads"]})) is None
    configure(CREATE_PEOPLE="1")
    assert who(through_real("n", {**new, "groups": ["everyone"]})) is None
    assert who(through_real("n", new, {"groups": ["leads"]})) == "new@example.com"
    person = User.objects.get(username="new@example.com")
    assert (person.is_superuser, roles.is_owner(person, team.service.id)) == (True, True)
    assert not person.has_usable_password()
    changes = LogEntry.objects.filter(content_type__model="servicerole")
    before = changes.count()
    assert who(through_real("n", new, {"groups": ["leads"]})) == person.username
    assert changes.count() == before > 0

    roles.set_people(team.service, roles.READER, [person])
    assert not through_real("n", {**new, "groups": "helpdesk"}).context["user"].is_superuser
    held = person.servicerole_set.values_list("permission__codename", flat=True)
    assert set(held.all()) == {"support", "reader"}
    through_real("n", new)
    assert set(held.all()) == {"reader"}

    User.objects.filter(id=person.id).update(is_active=False, username="left")
    assert [who(through_real(sub, {**new, "groups": ["leads"]})) for sub in "nm"] == [None, None]


@pytest.mark.parametrize(
    ("userinfo", "claims"),
    [
        (Reply(503), {}),
        (Reply(body={"sub": "another", "groups": []}), {}),
        (Reply(body={"sub": "a"}), {"_claim_names": {"groups": "src1"}}),
    ],
    ids=["userinfo is down", "userinfo is about someone else", "too many groups"],
)
def test_groups_that_cannot_be_read_change_nothing(
    team, fake, through_fake, configure, userinfo, claims
):
    configure(ROLES=json.dumps(ROLES))
    fake.userinfo = userinfo
    assert who(through_fake("a", groups=["helpdesk"], **VERIFIED)) == "support1"
    assert who(through_fake("a", **VERIFIED, **claims)) is None
    assert roles.is_member(team.support.holder, team.service.id)


def test_the_cases_of_someone_who_has_left_the_group_go_back(team, through_fake, configure):
    configure(ROLES=json.dumps(ROLES))
    intent = team.unknown()
    assert team.support.row(intent)["case"]["owner"] == "support1"
    assert who(through_fake("a", groups=[], **VERIFIED)) == "support1"
    assert team.owner.row(intent)["case"]["owner"] == "support2"


def test_a_last_owner_loses_the_role_and_admins_are_shown_it(team, through_fake, configure):
    configure(ROLES=json.dumps(ROLES))
    for name, is_last in [("owner1", False), ("owner2", True)]:
        claims = {**VERIFIED, "email": f"{name}@example.com"}
        assert who(through_fake(name, groups=["helpdesk"], **claims)) == name
        assert ("quotes has no active owner" in words(team.admin.browser.get("/"))) is is_last
    assert roles.people(team.service.id, roles.OWNER) == []


@pytest.mark.parametrize("issuer", ["https://accounts.google.com", "accounts.google.com"])
def test_google_vouches_only_for_mailboxes_that_it_hosts(team, configure, issuer):
    def admit(subject, **claims):
        return sso_people.admit(Claims({"iss": issuer, "sub": subject, **claims}, dict)).username

    configure(TRUSTED_DOMAINS="example.com")
    for personal in (VERIFIED, ADDRESS, {**VERIFIED, "hd": ""}):
        with pytest.raises(Forbidden):
            admit("personal", **personal)
    assert admit("work", **VERIFIED, hd="example.com") == "support1"
    User.objects.filter(username="owner1").update(email="owner1@gmail.com")
    assert admit("gmail", email="owner1@Gmail.com", email_verified=True) == "owner1"


def test_leaving_a_group_withdraws_requests_and_admins_see_what_is_stranded(
    team, through_fake, configure
):
    configure(ROLES=json.dumps(ROLES))
    roles.set_people(team.service, roles.SUPPORT, [team.support.holder])
    roles.set_people(team.service, roles.OWNER, [team.owner.holder])
    intent = team.unknown(team.channel(criticality="critical"))
    team.support.find(intent, "nothing_found")
    team.support.decide(intent, "resend_at_risk")
    assert who(through_fake("a", groups=[], **VERIFIED)) == "support1"
    assert intent.decisions.get().status == "withdrawn"
    assert team.support.browser.get(intent.get_absolute_url()).status_code == 404


def test_someone_with_no_password_has_sessions_but_cannot_enrol(team, through_fake):
    team.support.holder.set_unusable_password()
    team.support.holder.save()
    phone = through_fake("a", **VERIFIED).client
    assert "Turn it on" not in words(phone.get("/accounts/"))
    assert phone.get("/accounts/phone/").status_code == 302
    assert "Single sign-on" in words(phone.get("/accounts/sessions/"))
    Tab(team.admin, f"/manage/people/{team.support.holder.id}/").submit(reset="on")
    assert phone.get("/").status_code == 302


def test_every_request_goes_through_the_proxy(fake, through_fake, monkeypatch):
    fake.userinfo = Reply(body={"sub": "a", **VERIFIED})
    with Server() as proxy:
        proxy.answer = fake.answer
        monkeypatch.setenv("ONCEWARD_PROXY", proxy.url)
        monkeypatch.setenv("http_proxy", fake.url)
        assert who(through_fake("a", **ADDRESS)) == "support1"
    paths = ["/.well-known/openid-configuration", "/token", "/keys", "/me"]
    assert [request.target for request in proxy.requests] == [fake.url + path for path in paths]
    assert fake.requests == []
    monkeypatch.delenv("http_proxy")
    monkeypatch.setenv("ONCEWARD_NO_PROXY", "127.0.0.1,localhost")
    assert who(through_fake("a", **ADDRESS)) == "support1"
    assert fake.requests


@pytest.mark.parametrize("given", ["", "a=admin", '{"a": "admin"}', '{"a": ["quotes:boss"]}', "[]"])
def test_a_mistake_in_the_roles_stops_the_start(monkeypatch, given):
    monkeypatch.setenv("ONCEWARD_OIDC_CREATE_PEOPLE", "1")
    monkeypatch.setenv("ONCEWARD_OIDC_ROLES", given)
    with pytest.raises(StartupError, match="ONCEWARD_OIDC_ROLES"):
        sso_options.read()
