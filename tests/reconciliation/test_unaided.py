"""What must still settle by itself after a worker has frozen or died."""

from datetime import timedelta

import pytest

from ledger.sending import dispatch
from reconciliation.evidence import look_up_schedule as schedule
from reconciliation.evidence import look_ups
from reconciliation.models import LookUpTurn
from tests.support.database import pass_time
from tests.support.team import KEYED
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("status", "state", "effects"), [(429, "accepted", 1), (422, "unknown", 0)]
)
def test_a_late_refusal_is_replayed_only_if_it_was_for_now(
    team, provider, request, status, state, effects
):
    provider.honours_keys = True
    provider.will(status)
    intent, thaw = request.getfixturevalue("late")(guarantee=KEYED, auto_replay=True)
    thaw()
    pass_time(seconds=5)
    look_ups.run_due(intent.channel_id)
    dispatch.drain(intent.channel_id)
    assert (team.app.state(intent), len(provider.effects)) == (state, effects)


def test_a_dead_workers_turn_at_look_ups_passes_on_within_seconds(team, provider):
    settings = {"url": provider.url, "status_url": f"{provider.url}/status/{{key}}"}
    intent = team.unknown(team.channel(settings=settings))
    with schedule.lease(intent.channel):
        pass_time(seconds=11)
        look_ups.run_due(intent.channel_id)
    assert team.app.state(intent) == "accepted"


def test_a_living_worker_keeps_its_turn(team, monkeypatch):
    monkeypatch.setattr(schedule, "LEASE", timedelta(seconds=0.3))
    with schedule.lease(team.channel()):
        first = LookUpTurn.objects.get().free_at
        eventually(lambda: LookUpTurn.objects.get().free_at > first + schedule.LEASE)
