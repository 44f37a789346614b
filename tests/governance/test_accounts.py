"""Joining, one's own tokens, and leaving."""

from io import StringIO

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.test import Client

from console import tokens
from console.models import Token
from ledger import secret_store
from ledger.models import Intent
from reconciliation.models import Decision
from reconciliation.plans import control, drafting
from tests.support.accounts import CHOSEN, edit, link_for, sign_in, turn_on_two_factor, use
from tests.support.database import pass_time
from tests.support.factories import PASSWORD
from tests.support.tabs import Tab, words
from tests.support.team import Person


@pytest.fixture
def apply(tmp_path):
    def run(text):
        (file := tmp_path / "onceward.toml").write_text(text)
        call_command("apply", file, stdout=StringIO(), stderr=(warnings := StringIO()))
        return warnings.getvalue()

    return run


@pytest.fixture
def critical(team):
    intent = team.unknown(team.channel(criticality="critical"))
    team.support.find(intent, "nothing_found")
    return intent


def let_in_by_a_link(team, person):
    assert use(link_for(team.admin, person.holder)) == 302
    lent = Person(person.holder)
    lent.browser = Client()
    lent.browser.post("/accounts/login/", {"username": person.holder.username, "password": CHOSEN})
    return lent


def own_token(person):
    return Tab(person, "/accounts/tokens/", "Make the token").submit(name="own").context["secret"]


def test_an_invitation_works_once(team):
    Tab(team.admin, "/manage/people/new/").submit(username="new1")
    tab = Tab(team.admin, f"/manage/people/{User.objects.get(username='new1').id}/link/")
    link = tab.submit().context["link"]
    assert tab.submit().status_code == 302
    pass_time(days=6)
    assert "Your username is new1" in words(Client().get(link))
    assert [use(link, "short"), use(link), use(link, "a second password")] == [400, 302, 404]
    assert sign_in(CHOSEN, username="new1") == 302
    assert link.partition("=")[2] not in team.auditor.get("/audit").text


def test_a_reset_ends_sessions_and_a_lock_but_not_the_second_factor(team):
    _, codes = turn_on_two_factor(team.support)
    link = link_for(team.admin, team.support.holder)
    assert sign_in(code=codes[0]) == 302
    assert [sign_in("wrong") for _ in range(5)][-1] == 429
    assert use(link) == 302
    assert team.support.browser.get("/").status_code == 302
    assert [sign_in(CHOSEN), sign_in(CHOSEN, codes[1])] == [200, 302]


@pytest.mark.parametrize("why", ["time", "another", "a new password", "left", "its maker left"])
def test_a_link_stops_working(team, apply, why):
    link = link_for(team.admin, team.support.holder)
    if why == "time":
        pass_time(hours=25)
    elif why == "another":
        link_for(team.admin, team.support.holder)
    elif why == "a new password":
        edit(team, team.support, password="typed by the admin")
    else:
        name = "support1" if why == "left" else "admin1"
        for active in ("false", "true"):
            apply(f'people = [{{username = "{name}", active = {active}}}]')
    assert (use(link), sign_in(CHOSEN)) == (404, 200)


def test_an_admin_who_uses_two_links_is_not_two_people(team, critical):
    first, second = (let_in_by_a_link(team, each) for each in (team.support, team.owner))
    first.token, second.token = own_token(first), own_token(second)
    asked = first.decide(critical, "resend_at_risk")
    assert "admin1 could be both" in second.approve(asked).json()["detail"]
    rotate = {"rotate": Token.objects.latest("id").id}
    second.token = second.browser.post("/accounts/tokens/", rotate).context["secret"]
    assert "admin1 could be both" in second.approve(asked).json()["detail"]

    path, approval = f"/approvals/{asked.json()['id']}/", {"answer": "approve", "reason": "Yes."}
    for password, status in [(CHOSEN, "awaiting_approval"), ("known to its holder", "applied")]:
        assert "admin1 set your password" in words(second.browser.get("/accounts/"))
        changed = {"old_password": CHOSEN, "new_password1": password, "new_password2": password}
        second.browser.post("/accounts/password/", changed)
        second.browser.post(path, approval)
        assert Decision.objects.get().status == status


def test_a_lent_admin_password_lets_nobody_else_in(team):
    edit(team, team.support, admin="on")
    lent, other = let_in_by_a_link(team, team.support), f"/manage/people/{team.owner.holder.id}/"
    for refused in (
        Tab(lent, f"{other}link/").submit(),
        Tab(lent, other).submit(password=CHOSEN),
        Tab(lent, "/manage/tokens/", "Make the token").submit(holder="Person owner1", name="a"),
    ):
        assert "Change your own password first" in words(refused)
    assert (sign_in(username="owner1"), Token.objects.count()) == (302, 0)


def test_people_manage_their_own_tokens_and_no_others(team):
    secret, other = own_token(team.support), own_token(team.owner)
    assert tokens.actor_for(secret).possible_people == {"support1"}
    own, others = Token.objects.order_by("id")
    browser = team.support.browser
    assert list(browser.get("/accounts/tokens/").context["tokens"]) == [own]
    assert browser.post("/accounts/tokens/", {"rotate": others.id}).status_code == 404
    assert browser.post(f"/accounts/tokens/{others.id}/revoke/").status_code == 404
    assert Tab(team.support, f"/accounts/tokens/{own.id}/revoke/").submit().status_code == 302
    pass_time(days=29)
    assert (tokens.actor_for(secret), bool(tokens.actor_for(other))) == (None, True)
    pass_time(days=2)
    assert tokens.actor_for(other) is None


def test_a_token_cannot_be_made_already_expired(team):
    tab = Tab(team.admin, "/manage/tokens/", "Make the token")
    assert "Must be in the future" in words(tab.submit(name="a", expires_at="2020-01-01T00:00"))
    with pytest.raises(CommandError, match="--expires-in"):
        call_command("token", "create", "--service", "quotes", "--expires-in", "0s")
    assert not Token.objects.exists()


@pytest.mark.parametrize("by", ["form", "apply", "an earlier version"])
def test_nothing_comes_back_with_a_person_who_was_deactivated(team, apply, critical, by):
    leaver, other = team.support, team.unknown(critical.channel, payload={"n": 2})
    leaver.find(other, "nothing_found")
    rows = Intent.objects.filter(id=other.id)
    plan = drafting.draft(rows, step="resend_at_risk", actor=leaver.actor)
    control.submit(plan, actor=leaver.actor, reason="Outage.", sends_per_second=1)
    asked = leaver.decide(critical, "resend_at_risk")
    kept = team.support2.decide(other, "resend_at_risk")
    assert [each.browser.get("/").status_code for each in (leaver, team.owner)] == [200, 200]
    if by == "form":
        assert edit(team, leaver, active=None).status_code == 302
    elif by == "apply":
        apply('people = [{username = "support1", active = false}]')
    else:
        User.objects.filter(username="support1").update(is_active=False)
    assert edit(team, leaver, active="on").status_code == 302
    plan.refresh_from_db()
    assert (plan.status, control.waiting(plan).count()) == ("withdrawn", 0)
    assert Decision.objects.get(id=asked.json()["id"]).status == "withdrawn"
    assert (leaver.get("/intents").status_code, leaver.browser.get("/").status_code) == (401, 302)
    assert (team.owner.browser.get("/").status_code, sign_in()) == (200, 302)
    assert team.owner.approve(kept).status_code == 200


def test_the_form_keeps_a_services_last_owner(team):
    second = Tab(team.admin, f"/manage/people/{team.owner2.holder.id}/")
    assert edit(team, team.owner, active=None).status_code == 302
    assert "last owner of quotes: owner2" in words(second.submit(active=None))
    assert sign_in(username="owner2") == 302


def test_apply_warns_of_a_weak_password_without_printing_it(ledger, apply, monkeypatch):
    file = 'people = [{username = "new1", password_env = "NEW"}]'
    monkeypatch.setenv("NEW", "hunter2")
    warning = apply(file)
    assert ("new1 has a weak password" in warning, "hunter2" in warning) == (True, False)
    assert sign_in("hunter2", username="new1") == 302
    monkeypatch.setenv("NEW", PASSWORD)
    assert apply(file) == ""


def test_apply_warns_of_a_weak_password_in_a_file_or_the_store(
    ledger, apply, monkeypatch, tmp_path
):
    secret_store.put("STORED", "hunter2")
    (tmp_path / "password").write_text("hunter2\n")
    monkeypatch.setenv("FILED_FILE", str(tmp_path / "password"))
    for name in ("STORED", "FILED"):
        warning = apply(f'people = [{{username = "new1", password_env = "{name}"}}]')
        assert ("new1 has a weak password" in warning, "hunter2" in warning) == (True, False)
