import re
import zipfile
from io import BytesIO

import axes.utils
from auditlog.context import set_actor
from auditlog.models import LogEntry
from django.test import Client
from django_otp.plugins.otp_totp.models import TOTPDevice

from console import tokens
from console.audit import pack_check, verifying
from tests.support.factories import PASSWORD
from tests.support.tabs import Tab, words


def entries(team, query=""):
    return team.auditor.browser.get(f"/audit/?{query}").context["entries"].items


def test_a_change_shows_each_field_and_no_raw_value(team):
    url = f"{team.provider.url}/"
    channel = team.channel(settings={"url": f"{url}old"})
    Tab(team.admin, f"/manage/channels/{channel.id}/").submit(url=f"{url}new", timeout="5s")
    Tab(team.admin, f"/manage/services/{team.service.id}/").submit(legal_hold="on")
    tokens.create(team.service)
    team.unknown(channel)
    page = words(team.auditor.browser.get("/audit/?kind=changes"))
    hidden = re.escape(team.provider.url) + r"/… \(hidden (\w+)\)"
    old, new = re.search(f"URL: {hidden} → {hidden}", page).groups()
    assert old != new
    assert "Timeout: 10 seconds → 5 seconds" in page
    assert "Legal hold: no → yes" in page
    assert re.findall(r".{30}(?:None|True|False|null|object|[{\[]|0:00:).{30}", page) == []


def test_a_role_change_that_an_earlier_release_logged_in_error_is_left_out(team):
    changes = {"roles": ["None", "ledger.ServiceRole.None"], "legal_hold": ["True", "False"]}
    LogEntry.objects.log_create(team.service, action=LogEntry.Action.UPDATE, changes=changes)
    [entry] = [entry for entry in entries(team) if entry.event == "service_changed"]
    assert entry.changed == [("Legal hold", "yes", "no")]
    assert list(entry.detail["changes"]) == ["legal_hold"]


def test_it_opens_on_people_and_filters_in_any_letter_case(team):
    hers = team.unknown(reference="Q-1a", recipient="Cus_1")
    other = team.send(team.channel("other"), reference="Q-1ab", recipient="Cus_10")
    team.support.find(hers, "nothing_found")
    assert [entry.event for entry in entries(team) if entry.intent] == ["evidence"]
    assert other.id in {entry.intent for entry in entries(team, "kind=")}
    for query in ("reference=q-1A", "customer=cUS_1", "channel=CRM", "actor=SUPPORT1"):
        assert {entry.intent for entry in entries(team, query)} - {None} == {hers.id}
    assert {entry.subject for entry in entries(team, "reference=q-1A")} == {"Q-1a"}
    assert {e["intent"] for e in team.support.get("/audit?customer=CUS_10").json()["items"]} == {
        str(other.id)
    }
    for name in ("reference", "customer", "channel"):
        assert team.admin.get(f"/audit?{name}=%00").status_code < 500
    assert entries(team, "customer=(") == entries(team, "reference=q-1A&channel=other") == []
    assert team.outsider.browser.get("/audit/?reference=Q-1a").context["entries"].items == []


def test_sign_ins_lock_outs_and_unlocks_are_recorded_once_each_and_sealed(team):
    def sign_in(username, password, browser="one"):
        form = {"username": username, "password": password}
        Client(headers={"User-Agent": browser}).post("/accounts/login/", form)

    sign_in("owner1", "wrong")
    sign_in("owner1", PASSWORD)
    for browser in "aabbccc":
        sign_in("owner1", "wrong", browser)
        sign_in("a password in the wrong box", "wrong")
    with set_actor(team.admin.holder):
        axes.utils.reset(username="owner1")
        axes.utils.reset(username="owner1")
    *recorded, _auditors_own = reversed(entries(team, "kind=sign_ins"))
    assert [(entry.event, entry.actor, entry.subject) for entry in recorded] == [
        ("signed_in", "owner1", "owner1"),
        ("locked_out", "system:accounts", "owner1"),
        ("unlocked", "admin1", "owner1"),
    ]
    assert "By password. From 127.0.0.1." in words(team.auditor.browser.get("/audit/"))
    assert team.support.get("/audit?kind=sign_ins").json()["items"] == []
    assert verifying.verify(by="test").problem == ""


def test_a_second_factor_is_logged_when_confirmed_and_not_when_offered(team):
    def logged():
        return [entry.label for entry in entries(team) if "factor" in entry.event]

    team.support.browser.get("/accounts/")
    TOTPDevice.objects.create(user=team.support.holder, confirmed=False).delete()
    device = TOTPDevice.objects.create(user=team.support.holder, confirmed=False)
    assert logged() == []
    device.confirmed = True
    device.save()
    device.save()
    device.delete()
    assert logged() == ["Second factor removed", "Second factor created"]


def test_a_pack_names_its_scope_and_each_decisions_rows(team):
    channel = team.channel()
    for intent in [team.unknown(channel, reference=f"Q-{n}") for n in (1, 2)]:
        team.support.find(intent, "inconclusive")
        team.support.decide(intent, "close")
    backwards = {"since": "2021-01-02", "until": "2021-01-01"}
    assert "not be after" in words(team.auditor.browser.post("/audit/proof/", backwards))
    assert "not be after" in words(team.auditor.browser.get("/audit/", backwards))
    scope = {"service": "quotes", "since": "2021-01-02", "until": "2100-01-31"}
    response = team.auditor.browser.post("/audit/proof/", scope)
    assert response.filename == "onceward-evidence-quotes-2021-01-02-to-2100-01-31.zip"
    file = BytesIO(b"".join(response.streaming_content))
    assert "intact" in pack_check.verify_pack(file)
    with zipfile.ZipFile(file) as pack:
        assert b"2 rows:</strong> Q-1, Q-2" in pack.read("report.html")
        assert b'"reference":"Q-1"' in pack.read("intents.jsonl")
