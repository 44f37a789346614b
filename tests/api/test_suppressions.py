import hashlib
from collections import Counter
from datetime import timedelta

from console import tokens
from console.audit import verifying
from ledger import db
from ledger.intake.deduplication import rate_limit_log, repeat_limit
from ledger.models import Suppression
from reconciliation.alerts import conditions, repeat_rates
from tests.support.database import pass_time
from tests.support.team import Caller, problem
from tests.support.waiting import eventually


def test_the_log_keeps_the_hash_of_the_bytes_returned_and_can_be_browsed(team):
    other = Caller(team.service)
    other.token = tokens.create(team.service, name="agent")
    team.send(team.channel(), key="k")
    team.send(team.channel("mail"), key="k")
    team.app.submit("crm", key="k")
    pass_time(days=2)
    returned = other.submit("mail", key="k", run_id="run-7").content
    other.submit("crm", {"other": 1}, key="k")
    reused, repeat = team.app.get("/suppressions?caller=token:quotes/agent").json()["items"]
    assert (reused["outcome"], reused["returned"]) == ("key_reused", {"code": "key_reused"})
    assert repeat["returned_sha256"] == hashlib.sha256(returned).hexdigest()
    for query, count in (
        ("channel=crm", 2),
        ("caller=token:quotes/agent", 2),
        (f"since={repeat['at'][:10]}", 2),
        ("until=2000-01-01", 0),
    ):
        assert (
            len(team.support.browser.get(f"/suppressions/?{query}").context["repeats"].items)
            == count
        )
    assert team.outsider.get("/suppressions").json()["items"] == []


def test_a_storm_is_refused_and_counted_and_costs_nobody_a_new_action(team, provider, monkeypatch):
    for name, value in (("BURST", 10), ("PER_SECOND", 0), ("PAUSE_SECONDS", 0)):
        monkeypatch.setattr(repeat_limit, name, value)
    intent = team.send(team.channel(), key="k")
    answers = [team.app.submit("crm", key="k") for _ in range(40)]
    assert [answer.status_code for answer in answers] == [200] * 13 + [429] * 27
    assert (problem(answers[-1]), answers[-1]["Retry-After"]) == ((429, "rate_limited"), "5")
    assert answers[-1].json()["intent"] == str(intent.id)
    eventually(lambda: Suppression.objects.count() == 14)
    folded, *answered = team.support.get("/suppressions").json()["items"]
    assert (folded["outcome"], folded["count"]) == ("rate_limited", 27)
    assert folded["at"] < folded["last_at"]
    assert [(each["count"], each["last_at"]) for each in answered] == [(1, None)] * 13
    assert team.support.browser.get("/dashboard/").context["suppressed"] == 40
    assert verifying.verify(by="test").problem == ""
    assert team.app.submit("crm").status_code == 202
    assert Caller(team.service).submit("crm", key="k").status_code == 200
    assert len(provider.requests) == 1


def test_a_batch_of_nothing_but_repeats_is_a_storm_too(team, monkeypatch):
    for name, value in (("BURST", 10), ("PER_SECOND", 0), ("PAUSE_SECONDS", 0)):
        monkeypatch.setattr(repeat_limit, name, value)
    team.channel()
    *items, new = ({"key": f"k{n}", "channel": "crm", "payload": 1} for n in range(6))
    answers = [team.app.post("/batches/b/items", items=items).status_code for _ in range(8)]
    assert answers == [200] * 6 + [429] * 2
    eventually(lambda: Suppression.objects.count() == 30)
    assert Counter(Suppression.objects.values_list("count", flat=True)) == {1: 25, 2: 5}
    assert team.app.post("/batches/b/items", items=[*items, new]).status_code == 200


def test_a_run_of_429s_that_never_pauses_is_still_written(team, monkeypatch):
    for name, value in (("BURST", 1), ("PER_SECOND", 0), ("PAUSE_SECONDS", 0)):
        monkeypatch.setattr(repeat_limit, name, value)
    monkeypatch.setattr(rate_limit_log, "QUIET", timedelta(days=1))
    monkeypatch.setattr(rate_limit_log, "LONGEST", timedelta(seconds=0.5))
    team.send(team.channel(), key="k")
    refused = Suppression.objects.filter(outcome="rate_limited")
    answers = []
    eventually(
        lambda: answers.append(team.app.submit("crm", key="k").status_code) or refused.exists()
    )
    eventually(lambda: sum(refused.values_list("count", flat=True)) == answers.count(429))


def test_an_alert_is_raised_only_when_a_caller_leaves_its_own_baseline(team):
    team.channel()
    calm, chatty = team.app, Caller(team.service)

    def submit(caller, name, firsts, repeats):
        batch = [{"key": f"{name}{n}", "channel": "crm", "payload": 1} for n in range(firsts)]
        caller.post("/batches/b/items", items=batch + batch[:repeats])

    submit(calm, "a", 100, 2)
    submit(chatty, "b", 50, 50)
    pass_time(days=1)
    submit(calm, "c", 30, 30)
    submit(chatty, "d", 30, 30)
    repeat_rates.baseline.cache_clear()
    [alert] = [
        alert for alert in conditions.other_than_incidents(db.now()) if alert.kind == "repeats"
    ]
    assert alert.about == tokens.actor_for(calm.token).name
    assert "50% of submissions are repeats, usually 2%" in alert.summary
