import threading

import pytest

from ledger import db
from ledger.intake import recording
from ledger.intake.caching import row_cache
from ledger.intake.group_commit import GroupCommit
from ledger.models import Intent, Suppression
from tests.support.waiting import eventually, together


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr("ledger.intake.group_commit.TIMEOUT_SECONDS", 60)


def crowd(do):
    """The first thread's work lasts until the other seven have gathered behind it."""
    commits, groups, started = GroupCommit(), [], threading.Event()

    def work(items):
        groups.append(items)
        if len(groups) == 1:
            started.set()
            eventually(lambda: len(getattr(commits._open.get("kind"), "items", [])) == 7)
        return do(items)

    def join(number):
        if number:
            started.wait()
        try:
            return commits.join("kind", number, work)
        except ZeroDivisionError:
            return "error"

    return together(8, join), [len(group) for group in groups]


def test_each_thread_gets_its_own_result():
    assert crowd(lambda items: [n * 10 for n in items]) == (list(range(0, 80, 10)), [1, 7])


def test_an_error_reaches_its_own_group_only():
    assert crowd(lambda items: [1 / n for n in items])[0].count("error") == 1
    assert crowd(lambda items: [1 / (n - 3) for n in items])[0].count("error") == 7


def test_a_group_that_is_stuck_does_not_hold_up_the_next(monkeypatch):
    monkeypatch.setattr("ledger.intake.group_commit.TIMEOUT_SECONDS", 0.01)
    commits, stuck, freed = GroupCommit(), threading.Event(), threading.Event()

    def join(number):
        if not number:
            return commits.join("kind", 0, lambda _: [stuck.set() or freed.wait(60)])
        stuck.wait()
        return commits.join("kind", 1, lambda _: [freed.set()])

    assert together(2, join) == [True, None]


@pytest.mark.parametrize("largest", [recording.LARGEST_IN_A_GROUP, 0])
def test_firsts_repeats_and_refusals_in_one_crowd(team, monkeypatch, largest):
    monkeypatch.setattr(recording, "LARGEST_IN_A_GROUP", largest)
    channel = team.channel()
    team.queue(channel, {"n": "first"}, key="taken")
    keys = ["taken", "a", "a", "b", "b", "c"] * 3
    answers = together(len(keys), lambda n: team.app.submit(channel, key=keys[n]))
    assert [a.status_code for a in answers] == [422 if k == "taken" else 202 for k in keys]
    rows = dict(Intent.objects.values_list("key", "id"))
    for key, answer in zip(keys, answers, strict=True):
        assert answer.json().get("id", answer.json().get("intent")) == str(rows[key])
    assert (len(rows), Suppression.objects.count()) == (4, 15)


def test_a_new_channel_works_at_once_and_a_revoked_token_stops(team, monkeypatch):
    monkeypatch.setattr(row_cache, "TTL_SECONDS", 0.05)
    assert team.app.submit("crm").status_code == 404
    team.channel()
    assert team.app.submit("crm").status_code == 202
    team.service.tokens.update(revoked_at=db.now())
    eventually(lambda: team.app.submit("crm").status_code == 401)
