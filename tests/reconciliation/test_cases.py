from datetime import UTC, datetime, timedelta

import pytest
from auditlog.models import LogEntry

from ledger import db
from reconciliation.cases import opening, owning
from reconciliation.models import Case
from tests.support.database import pass_time
from tests.support.team import problem
from tests.support.waiting import together


def test_cases_go_to_support_in_turn(team):
    channel = team.channel()
    owners = [team.unknown(channel).cases.get().owner.username for _ in range(4)]
    assert owners == ["support1", "support2", "support1", "support2"]


@pytest.mark.parametrize(
    ("criticality", "minutes"), [("low", 720), ("standard", 240), ("critical", 30)]
)
def test_the_deadline_follows_criticality(team, criticality, minutes):
    case = team.unknown(team.channel(criticality=criticality)).cases.get()
    assert case.due_at - case.opened_at == timedelta(minutes=minutes)


def test_reassigning_keeps_the_deadline_and_says_who_and_why(team):
    intent = team.unknown()
    path, due_at = f"/intents/{intent}/case", team.app.row(intent)["case"]["due_at"]
    case = team.support.request(
        "PATCH", path, {"owner": "support2", "reason": "Shift over."}
    ).json()
    assert (case["owner"], case["due_at"]) == ("support2", due_at)
    entry = intent.history.get(event="assigned")
    assert (entry.actor, entry.reason) == ("support1", "Shift over.")
    assert LogEntry.objects.get_for_object(intent.cases.get()).get().actor.username == "support1"
    outside = {"owner": team.outsider.holder.username, "reason": "x"}
    assert problem(team.support.request("PATCH", path, outside)) == (400, "invalid_request")
    moved = team.support.request(
        "PATCH", path, {"due_at": "2040-01-31T14:30:00+01:00", "reason": "x"}
    )
    assert moved.json()["due_at"] == "2040-01-31T13:30:00Z"


def test_escalating_by_hand_asks_each_owner_in_turn(team):
    intent = team.unknown()
    asked = [team.support.post(f"/intents/{intent}/escalate", reason="Money.").json() for _ in "12"]
    assert {case["owner"] for case in asked} == {"owner1", "owner2"}
    assert all(case["escalated"] for case in asked)


def test_an_overdue_case_escalates_once_however_many_sweeps_run(team):
    intent = team.unknown()
    pass_time(hours=3, minutes=59)
    owning.escalate_overdue()
    assert not team.app.row(intent)["case"]["escalated"]
    for _ in range(2):
        pass_time(hours=1)
        together(3, lambda _: owning.escalate_overdue())
    assert intent.history.filter(event="escalated").count() == 1
    assert team.app.row(intent)["case"]["owner"].startswith("owner")


@pytest.mark.parametrize(
    "day", [datetime(2026, 3, 29, tzinfo=UTC), datetime(2025, 10, 26, tzinfo=UTC)]
)
def test_a_deadline_across_a_london_clock_change_is_elapsed_time(team, settings, monkeypatch, day):
    settings.TIME_ZONE = "Europe/London"
    with monkeypatch.context() as clock:
        sync = opening.sync

        def open_that_night(intent_ids, by):
            clock.setattr(db, "now", lambda: day)
            sync(intent_ids)

        clock.setattr(opening, "sync", open_that_night)
        intent = team.unknown()
    assert intent.cases.get().due_at == day + timedelta(hours=4)
    shown = {3: "29/03/2026 05:00 BST", 10: "26/10/2025 04:00 GMT"}[day.month]
    assert shown in team.support.browser.get("/").text
    owning.escalate_overdue()
    owning.escalate_overdue()
    assert intent.history.filter(event="escalated").count() == 1


def test_a_deactivated_persons_cases_go_back_to_the_team(team):
    due_at = team.unknown().cases.get().due_at
    form = {"email": "", "active": ""}
    team.admin.browser.post(f"/manage/people/{team.support.holder.id}/", form)
    case = Case.objects.get()
    assert (case.owner.username, case.due_at) == ("support2", due_at)
    assert team.unknown().cases.get().owner.username == "support2"


@pytest.mark.parametrize("in_bulk", [False, True])
def test_a_case_handed_back_overdue_escalates_again_after_one_review_period(team, in_bulk):
    intent = team.unknown()
    pass_time(hours=5)
    owning.escalate_overdue()
    back = {"actor": team.owner.actor, "owner": "support2", "reason": "Check the log."}
    cases = Case.objects.filter(intent=intent)
    owning.hand_over(cases, **back) if in_bulk else owning.change(intent, **back)
    for hours, is_escalated in ((0, False), (3, False), (1, True), (9, True)):
        pass_time(hours=hours)
        owning.escalate_overdue()
        assert team.app.row(intent)["case"]["escalated"] == is_escalated
    assert intent.history.filter(event="escalated").count() == 2


def test_a_case_handed_back_with_a_new_deadline_escalates_at_that_deadline(team):
    intent, owner = team.unknown(), team.owner.actor
    pass_time(hours=5)
    owning.escalate_overdue()
    assert owning.change(intent, actor=owner, owner="owner2", reason="Yours.").escalated_at
    soon = db.now() + timedelta(minutes=10)
    case = owning.change(intent, actor=owner, owner="support2", due_at=soon, reason="Quickly.")
    assert not case.escalated_at
    pass_time(minutes=10)
    owning.escalate_overdue()
    assert team.app.row(intent)["case"]["escalated"]
