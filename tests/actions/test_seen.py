"""Stale tabs, second clicks and second people."""

import re

import pytest

from console.models import Token
from ledger.models import Flow, History, Service
from ledger.sending import dispatch
from reconciliation.cases import owning
from reconciliation.evidence import look_ups
from reconciliation.incidents import outages
from reconciliation.models import Case, Decision, Incident, Plan
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY, LOSE_REQUEST
from tests.support.plans import finish, start
from tests.support.processes import ROOT
from tests.support.server import Reply
from tests.support.tabs import Tab, words
from tests.support.team import KEYED, problem
from tests.support.waiting import together


def test_every_form_that_posts_is_guarded():
    for path in (ROOT / "templates").rglob("*.html"):
        if path.name not in ("base.html", "sign_in.html", "inbox.html") or "manage" in path.parts:
            forms = re.findall(r'(?s)<form[^>]*?method="post".*?</form>', path.read_text())
            assert all("{% guard" in form for form in forms), path


def test_evidence_speaks_only_for_the_attempt_that_its_author_knew_of(team, provider):
    intent = team.unknown(step=LOSE_REQUEST)
    tab = Tab(team.support, intent.get_absolute_url(), "Record evidence")
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    provider.will(LOSE_REPLY)
    dispatch.drain(intent.channel_id)
    # A slip in between must not make the form forget what it first saw.
    tab = tab.after(tab.submit(finding="not_accepted"), "Record evidence")
    answer = tab.submit(source="Their log", note="Nothing at 10:02")
    assert answer.status_code == 409
    assert "The latest attempt was number 1, and is now number 2" in words(answer)
    assert tab.after(answer, "Record evidence").fields["note"] == ["Nothing at 10:02"]
    found = {"finding": "not_accepted", "source": "Their log", "after_attempt": 1}
    assert problem(team.support.post(f"/intents/{intent}/evidence", **found))[1] == "stale_version"
    assert problem(team.support.decide(intent, "mark_failed"))[1] == "reconciliation_required"
    assert len(provider.effects) == 1


def test_a_hold_stops_a_resend_that_did_not_see_it(team, provider):
    intent = team.unknown()
    team.owner.find(intent, "nothing_found")
    path, version = f"/intents/{intent}/decide/resend_at_risk/", team.owner.row(intent)["version"]
    tab = Tab(team.owner, path)
    team.support.decide(intent, "hold", reason="Do not resend.")
    answer = tab.submit(reason="They are waiting.")
    assert (answer.status_code, tab.after(answer).fields["reason"]) == (409, ["They are waiting."])
    for page in (
        answer,
        team.owner.browser.get(path),
        team.owner.browser.get(f"/intents/{intent}/"),
    ):
        assert re.search("On hold until .*, by support1: Do not resend.", words(page))
    assert (
        problem(team.owner.decide(intent, "resend_at_risk", version=version))[1] == "stale_version"
    )
    dispatch.drain(intent.channel_id)
    assert len(provider.effects) == 1
    assert intent.history.filter(event="decision_refused").count() == 2
    assert tab.after(answer).submit().status_code == 302


@pytest.mark.parametrize("how", ["by hand", "overdue"])
def test_escalation_keeps_a_hold(team, provider, how):
    intent = team.unknown(team.channel(review_within="0s"), LOSE_REQUEST)
    team.support.find(intent, "not_accepted")
    team.support.decide(intent, "hold")
    team.unknown(intent.channel)
    if how == "overdue":
        owning.escalate_overdue()
    else:
        team.support.post(f"/intents/{intent}/escalate", reason="Money.")
    case = team.support.row(intent)["case"]
    assert (case["escalated"], bool(case["held_until"])) == (True, True)
    team.support.find(Case.objects.exclude(intent=intent).get().intent_id, "accepted")
    finish(team, start(team))
    assert (team.app.state(intent), provider.copies[str(intent.id)]) == ("unknown", 0)


def test_an_older_reassign_or_take_undoes_nothing(team):
    intent = team.unknown()
    reassign = Tab(team.support, f"/intents/{intent}/reassign/")
    take = Tab(team.support2, intent.get_absolute_url(), "Take it")
    change = {"owner": "owner1", "due_at": "2031-01-01T09:00:00Z", "reason": "Mine."}
    team.owner.request("PATCH", f"/intents/{intent}/case", change)
    take.submit()
    answer = reassign.submit(owner="support2", reason="Shift change.")
    assert "Owner was support1, and is now owner1" in words(answer)
    assert team.support.row(intent)["case"]["owner"] == "owner1"
    reassign.after(answer).submit()
    case = team.support.row(intent)["case"]
    assert (case["owner"], case["due_at"]) == ("support2", "2031-01-01T09:00:00Z")


def test_an_older_bulk_reassign_undoes_nothing(team):
    intent = team.unknown()
    first = team.support.browser.post("/cases/reassign/", {"scope": "all"})
    tab = Tab(team.support, "/cases/reassign/", response=first)
    team.owner.browser.post(f"/intents/{intent}/take/")
    assert tab.submit(owner="support2", reason="Shift change.").status_code == 409
    assert Case.objects.get().owner.username == "owner1"


def test_an_older_manage_form_lifts_no_hold_and_lets_no_leaver_back(team):
    paths = f"/manage/services/{team.service.id}/", f"/manage/people/{team.support2.holder.id}/"
    service, person = (Tab(team.admin, path) for path in paths)
    assert Tab(team.admin, paths[0]).submit(legal_hold="on").status_code == 302
    answer = service.submit(alert_backlog="7")
    assert "Legal hold was none, and is now ticked" in words(answer)
    assert service.after(answer).submit().status_code == 302
    saved = Service.objects.get()
    assert (saved.legal_hold, saved.alerting.backlog) == (True, 7)

    Tab(team.admin, paths[1]).submit(active=None)
    person.after(person.submit(email="new@example.com")).submit()
    team.support2.holder.refresh_from_db()
    assert (team.support2.holder.is_active, team.support2.holder.email) == (
        False,
        "new@example.com",
    )


def test_a_channels_form_notices_a_colleagues_change_and_only_that(team):
    path = f"/manage/channels/{team.channel(guarantee=KEYED).id}/"
    older = Tab(team.admin, path)
    assert Tab(team.admin, path).submit(criticality="critical").status_code == 302
    assert "Criticality was standard, and is now critical" in words(older.submit(timeout="5s"))


def test_an_older_resume_does_not_lift_a_newer_pause(team):
    team.channel()
    team.support.post("/channels/crm/pause", reason="Their status page is red.")
    tab = Tab(team.support, "/channels/crm/resume/")
    team.owner.post("/channels/crm/pause", reason="Legal asked us to stop.")
    assert "Legal asked us to stop." in words(tab.submit(reason="Green again."))
    assert Flow.objects.get().paused_by == "owner1"


def test_a_double_click_acts_once(team):
    intent, *_ = (team.unknown() for _ in range(3))
    outages.group()
    incident = Incident.objects.get().get_absolute_url()
    sent = [
        (
            Tab(team.support, intent.get_absolute_url(), "Record evidence"),
            {"source": "Log", "finding": "accepted"},
        ),
        (Tab(team.support, incident, "Add the note"), {"note": "Red."}),
        (Tab(team.support, incident, "Preview a plan"), {}),
        (Tab(team.support, f"/intents/{intent}/escalate/"), {"reason": "Money."}),
    ]
    for tab, typed in sent:
        answers = together(2, lambda _, tab=tab, typed=typed: tab.submit(**typed))
        assert len({answer["Location"] for answer in [*answers, tab.submit(**typed)]}) == 1
    for event in ("evidence", "note", "escalated"):
        assert History.objects.filter(event=event).count() == 1
    assert Plan.objects.count() == 1


def test_a_reload_makes_no_second_token(team):
    tab = Tab(team.admin, "/manage/tokens/", "Make the token")
    first, second = (tab.submit(holder="Service quotes", name="site") for _ in range(2))
    assert ("ow_" in first.text, second.status_code) == (True, 302)
    rotate = Tab(team.admin, "/manage/tokens/", "Rotate")
    for _ in range(2):
        rotate.submit(rotate=Token.objects.earliest("id").id)
    assert Token.objects.count() == 2


def test_a_second_request_leaves_the_first_waiting_and_says_so(team):
    intent = team.unknown()
    team.support.find(intent, "nothing_found")
    tabs = [
        Tab(team.support2, f"/intents/{intent}/decide/{a}/") for a in ("resend_at_risk", "close")
    ]
    first = team.support.decide(intent, "resend_at_risk").json()
    for tab in tabs:
        answer = tab.submit(reason="Me too.", closed_reason="abandoned")
        assert "The open request was none, and is now support1's" in words(answer)
        assert "Nothing was done. Your words are kept" in words(answer)
    assert History.objects.filter(event="decision_refused", reason="Me too.").count() == 2
    menus = [who.browser.get("/").context["frame"] for who in (team.support, team.owner)]
    assert [menu["awaiting"] for menu in menus] == [0, 1]
    second = team.support2.decide(intent, "resend_at_risk")
    assert (problem(second), second.json()["decision"]) == ((409, "already_requested"), first["id"])
    assert Decision.objects.get().status == "awaiting_approval"


def test_only_a_look_up_that_changes_the_picture_lapses_a_request(team, provider, monkeypatch):
    settings = {"url": provider.url, "status_url": f"{provider.url}/status/{{key}}"}
    intent = team.unknown(team.channel(settings=settings), LOSE_REQUEST)
    team.support.find(intent, "nothing_found")
    team.support.decide(intent, "resend_at_risk")

    def finds(status, record=None):
        monkeypatch.setattr(provider, "status_of", lambda _: Reply(status, record or {}))
        pass_time(minutes=10)
        look_ups.run_due(intent.channel_id)
        return Decision.objects.get().status

    assert {finds(404), finds(500), finds(404), finds(404)} == {"awaiting_approval"}
    assert intent.evidence.count() == 5
    assert finds(200, {"id": "r1", "status": "not_sent"}) == "lapsed"
    assert team.app.state(intent) == "unknown"
